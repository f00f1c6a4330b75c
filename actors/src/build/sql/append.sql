-- Stores chunks for the leases that still hold, and gives their tokens. A repeat stores nothing new.
-- Where p_cut_to is set, the chunks that end between p_cut_from and it are dropped.
CREATE FUNCTION append_log_vX(
    p_ids uuid[], p_tokens uuid[], p_cut_from bigint[], p_cut_to bigint[],
    p_owners bigint[], p_first bigint[], p_last bigint[], p_end bigint[], p_sources bigint[], p_texts text[],
    OUT held boolean[]
) LANGUAGE plpgsql AS $$
BEGIN
    -- The lock makes an adopter wait for these lines, and does not hold up a renewal.
    held := ARRAY(SELECT (SELECT true FROM leases WHERE id = r.id AND token = r.token FOR KEY SHARE) IS TRUE
                  FROM unnest(p_ids, p_tokens) r (id, token));
    INSERT INTO logs (deployment, first_line, last_line, end_byte, source_lines, text)
    SELECT p_ids[c.owner], c.first, c.last, c.end_byte, c.source, c.text
    FROM unnest(p_owners, p_first, p_last, p_end, p_sources, p_texts) c (owner, first, last, end_byte, source, text)
    WHERE held[c.owner]
    ON CONFLICT DO NOTHING;
    FOR n IN 1 .. cardinality(p_ids) LOOP
        IF held[n] AND p_cut_to[n] IS NOT NULL THEN
            DELETE FROM logs WHERE deployment = p_ids[n] AND end_byte > p_cut_from[n] AND end_byte <= p_cut_to[n];
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION log_position_vX(p_id uuid) RETURNS SETOF json LANGUAGE sql AS $$
    SELECT json_build_object('lines', last_line, 'bytes', end_byte, 'source_lines', source_lines)
    FROM logs WHERE deployment = p_id ORDER BY last_line DESC LIMIT 1
$$;
