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

-- Each deployment with its next chunks, from one snapshot, in order. A null p_after asks for no
-- lines, and a negative one counts from the end. A page is small, since a slow reader holds it in memory.
CREATE FUNCTION follow_vX(p_ids uuid[], p_after bigint[]) RETURNS SETOF json STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT (
        SELECT json_build_object('deployment', deployment_json_vX(d), 'last', log.last, 'after', log.after, 'chunks', ARRAY(
            SELECT json_build_object('first', first_line, 'last', last_line, 'text', text) FROM (
                SELECT *, sum(octet_length(text)) OVER (ORDER BY last_line) - octet_length(text) AS before
                FROM logs WHERE deployment = d.id AND last_line > log.after ORDER BY last_line LIMIT 256) chunk
            WHERE before < 60000))
        FROM deployments d, LATERAL (
            SELECT last, CASE WHEN r.after < 0 THEN greatest(last + r.after, 0) ELSE r.after END AS after
            FROM (SELECT coalesce(max(last_line), 0) AS last FROM logs WHERE deployment = d.id) stored) log
        WHERE d.id = r.id)
    FROM unnest(p_ids, p_after) WITH ORDINALITY r (id, after, n) ORDER BY r.n;
END $$;
