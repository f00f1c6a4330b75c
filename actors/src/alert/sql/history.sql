CREATE FUNCTION list_alerts_vX(p_name text, p_failed_at text, p_before uuid, p_rows bigint) RETURNS SETOF json
STABLE LANGUAGE plpgsql AS $$
DECLARE
    v_ids uuid[];
BEGIN
    IF p_failed_at IS NOT NULL THEN
        v_ids := ARRAY(
            SELECT alert FROM deliveries d WHERE sink >= p_failed_at AND (sink, alert) < (p_failed_at, p_before) AND error IS NOT NULL
                AND (p_name IS NULL OR p_name = (SELECT name FROM alerts WHERE id = d.alert))
            ORDER BY sink DESC, alert DESC LIMIT p_rows);
    ELSIF p_name IS NULL THEN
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
        SELECT id, name, subject, 'P' || severity AS severity, status, message, labels, raised_at, window_until, silenced_by,
            suppressed + coalesce((SELECT repeats[a.severity] FROM incidents WHERE key = a.key AND held_by[a.severity] = a.id), 0) AS suppressed,
            ARRAY(SELECT to_json(d) FROM (
                SELECT sink, CASE WHEN error IS NULL THEN 'delivered' ELSE 'failed' END AS status, attempts, error, finished_at
                FROM deliveries WHERE alert = a.id
                UNION ALL
                SELECT sink, 'pending', attempts, error, NULL FROM pending WHERE alert = a.id
                ORDER BY sink) d) AS deliveries
        FROM alerts a WHERE id = ANY (v_ids) ORDER BY id DESC) shown;
END $$;

-- Adds duplicates to the alerts that held them back, and to their incidents.
-- Gives the alerts that it left out because a row is locked.
CREATE FUNCTION count_duplicates_vX(p_ids uuid[], p_counts bigint[], p_times timestamptz[]) RETURNS SETOF json
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    WITH asked AS MATERIALIZED (
        SELECT r.*, a.key, a.raised_at, a.key IS NOT NULL
            AND EXISTS (SELECT FROM incidents WHERE key = a.key FOR NO KEY UPDATE SKIP LOCKED) AS is_free
        FROM unnest(p_ids, p_counts, p_times) r (id, count, at)
        LEFT JOIN LATERAL (SELECT key, CASE status WHEN 'firing' THEN raised_at END AS raised_at FROM alerts WHERE id = r.id
                           FOR NO KEY UPDATE SKIP LOCKED) a ON true
    ), counted AS (
        UPDATE alerts a SET suppressed = a.suppressed + r.count FROM asked r WHERE r.is_free AND a.id = r.id
    ), repeated AS (
        -- One that lapsed while this repeat was in a replica's memory fires again.
        UPDATE incidents i SET count = coalesce(i.count, 1) + r.count, repeated_at = greatest(i.repeated_at, r.at),
            check_at = coalesce(i.check_at, now())
        FROM (SELECT key, sum(count) AS count, max(at) AS at, max(raised_at) AS raised_at FROM asked
              WHERE is_free GROUP BY key) r
        WHERE i.key = r.key AND i.worst IS NOT NULL AND r.raised_at >= coalesce(i.since, '-infinity')
    )
    SELECT to_json(id) FROM asked r WHERE NOT is_free AND EXISTS (SELECT FROM incidents WHERE key = (SELECT key FROM alerts WHERE id = r.id));
END $$;

-- An alert stays while its window is open, or its incident fires and shows it.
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
                AND (SELECT a.id = ANY (held_by) AND (ends_at IS NOT NULL OR lapses_at_vX(i) > now()) FROM incidents i WHERE key = a.key) IS NOT TRUE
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
        SELECT key FROM incidents WHERE key = ANY (v_keys) AND (worst IS NULL OR ends_at IS NULL)
            AND greatest(raised_at, repeated_at + lasts, resolved_at, until[1], until[2], until[3]) < now() - make_interval(secs => p_seconds)
        FOR UPDATE SKIP LOCKED));
    RETURN v_keys[cardinality(v_keys)];
END $$;
