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

-- Gives back the counts of alerts whose rows are locked.
CREATE FUNCTION count_suppressed_vX(p_ids uuid[], p_counts bigint[]) RETURNS SETOF json LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    WITH asked AS MATERIALIZED (
        SELECT r.*, (SELECT true FROM alerts WHERE id = r.id FOR NO KEY UPDATE SKIP LOCKED) AS is_free
        FROM (SELECT unnest(p_ids) AS id, unnest(p_counts) AS count) r
    ), counted AS (
        UPDATE alerts a SET suppressed = a.suppressed + r.count FROM asked r WHERE r.is_free AND a.id = r.id
    )
    SELECT json_build_array(id, count) FROM asked r WHERE is_free IS NULL AND EXISTS (SELECT FROM alerts WHERE id = r.id);
END $$;

-- An alert stays while its window is open.
CREATE FUNCTION prune_alerts_vX(p_after uuid, p_seconds float8) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    v_old uuid[] := ARRAY(
        SELECT id FROM (SELECT id, raised_at FROM alerts WHERE id > p_after ORDER BY id LIMIT 1000) step
        WHERE raised_at < now() - make_interval(secs => p_seconds) ORDER BY id);
BEGIN
    WITH pruned AS (
        DELETE FROM alerts WHERE id = ANY (ARRAY(
            SELECT id FROM alerts a WHERE id = ANY (v_old) AND (window_until > now()) IS NOT TRUE
                AND (SELECT true FROM outbox WHERE key = a.key AND alert = a.id LIMIT 1) IS NULL
            FOR UPDATE SKIP LOCKED))
        RETURNING id
    )
    DELETE FROM deliveries WHERE alert = ANY (ARRAY(SELECT id FROM pruned));
    RETURN v_old[cardinality(v_old)];
END $$;

-- An incident outlasts its windows by the retention, so that a late resolve is still announced.
CREATE FUNCTION prune_incidents_vX(p_after uuid, p_seconds float8) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    v_keys uuid[] := ARRAY(SELECT key FROM incidents WHERE key > p_after ORDER BY key LIMIT 2000);
BEGIN
    DELETE FROM incidents WHERE key = ANY (ARRAY(
        SELECT key FROM incidents WHERE key = ANY (v_keys)
            AND greatest(raised_at, resolved_at, until[1], until[2], until[3]) < now() - make_interval(secs => p_seconds)
        FOR UPDATE SKIP LOCKED));
    RETURN v_keys[cardinality(v_keys)];
END $$;
