CREATE FUNCTION list_alerts_vX(p_name text, p_before uuid, p_rows bigint) RETURNS SETOF json STABLE LANGUAGE plpgsql AS $$
DECLARE
    v_ids uuid[];
BEGIN
    IF p_name IS NULL THEN
        v_ids := ARRAY(SELECT id FROM alerts WHERE id < p_before ORDER BY id DESC LIMIT p_rows);
    ELSE
        -- As a range, so that only the index on names can give this order.
        v_ids := ARRAY(SELECT id FROM alerts WHERE name >= p_name AND (name, id) < (p_name, p_before)
                       ORDER BY name DESC, id DESC LIMIT p_rows);
    END IF;
    RETURN QUERY
    -- Once for each key, since one key can have a long queue.
    WITH pending AS MATERIALIZED (
        SELECT alert, sink, attempts, error FROM outbox
        WHERE key = ANY (ARRAY(SELECT key FROM alerts WHERE id = ANY (v_ids)))
            AND alert BETWEEN v_ids[cardinality(v_ids)] AND v_ids[1]
    )
    SELECT to_json(shown) FROM (
        SELECT id, name, subject, 'P' || severity AS severity, status, message, labels, raised_at, window_until, suppressed,
            ARRAY(SELECT to_json(d) FROM (
                SELECT sink, CASE WHEN error IS NULL THEN 'delivered' ELSE 'failed' END AS status, attempts, error, finished_at
                FROM deliveries WHERE alert = a.id
                UNION ALL
                SELECT sink, 'pending', attempts, error, NULL FROM pending WHERE alert = a.id
                ORDER BY sink) d) AS deliveries
        FROM alerts a WHERE id = ANY (v_ids) ORDER BY id DESC) shown;
END $$;
