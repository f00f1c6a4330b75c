CREATE FUNCTION load_tokens_vX(p_after uuid) RETURNS SETOF json STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT to_json(t) FROM tokens t WHERE id > p_after ORDER BY id LIMIT 2000;
END $$;

-- A later cursor, and each token that has changed up to there, as it is now. It also looks at the events that have no
-- position yet, so it waits for nothing and writes nothing. Null tokens if the feed cannot tell.
CREATE FUNCTION token_changes_vX(p_cursor bigint, p_cursor_at timestamptz) RETURNS json STABLE LANGUAGE plpgsql AS $$
DECLARE
    c_most CONSTANT int := 2000;
    v_last bigint := last_position_vX();
    v_reached bigint;
    v_has_more boolean := false;
    v_ids uuid[];
    v_tokens json;
BEGIN
    IF event_time_vX(p_cursor) = p_cursor_at THEN
        SELECT array_agg((data ->> 'id')::uuid), max(position), count(*) = c_most INTO v_ids, v_reached, v_has_more FROM (
            SELECT e.* FROM unnest('{token.created,token.revoked}'::text[]) wanted, LATERAL (
                -- As a comparison of rows, so that only the index of types can serve it.
                SELECT position, data FROM events WHERE (type, position) > (wanted, p_cursor) AND type <= wanted
                ORDER BY type, position LIMIT c_most) e
            ORDER BY position LIMIT c_most) oldest;
        IF v_has_more THEN
            v_last := v_reached;
        ELSE
            v_ids := v_ids || ARRAY(SELECT (unnest(data) ->> 'id')::uuid FROM new_events
                                    WHERE id > 0 AND data IS NOT NULL AND types[1] LIKE 'token.%');
        END IF;
        v_tokens := to_json(ARRAY(SELECT json_build_array(changed, (SELECT t FROM tokens t WHERE id = changed)) FROM unnest(v_ids) changed));
    END IF;
    RETURN json_build_object('cursor', json_build_array(v_last, event_time_vX(v_last)), 'has_more', v_has_more, 'tokens', v_tokens);
END $$;
