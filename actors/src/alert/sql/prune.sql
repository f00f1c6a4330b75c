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

-- Replicas give up on their own sinks after 24 hours. This ends what is left for a sink that none has.
-- It also resumes deferred deliveries that wait for nothing, which would mute their key for good. The trigger
-- resume_deliveries misses them if the delivery ahead is ended at repeatable read, as by an older version or by hand.
CREATE FUNCTION prune_outbox_vX(p_after uuid, p_seconds float8) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    v_alerts uuid[];
    v_resumed bigint;
BEGIN
    -- Free to go are a queue's first, and each P0 before its first resolve. Both are looked up once for each queue.
    UPDATE outbox SET due_at = now() WHERE ctid = ANY (ARRAY(
        SELECT free.place
        FROM (SELECT key::text || sink AS queue,
                  (SELECT turn FROM outbox WHERE key = d.key AND sink = d.sink || '' ORDER BY turn LIMIT 1) AS first,
                  (SELECT turn FROM outbox WHERE key::text || sink = d.key::text || d.sink AND resolves
                   ORDER BY turn LIMIT 1) AS first_resolve
              FROM (SELECT DISTINCT key, sink FROM outbox WHERE NOT isfinite(due_at)) d OFFSET 0) q,
            LATERAL (SELECT ctid AS place FROM outbox
                WHERE key::text || sink = q.queue AND NOT isfinite(due_at)
                    AND turn <= coalesce(q.first_resolve, 9223372036854775807)
                    AND (turn + 0 = q.first OR (severity + 0 = 0 AND NOT resolves))
                FOR UPDATE SKIP LOCKED) free
        LIMIT 2000));
    GET DIAGNOSTICS v_resumed = ROW_COUNT;
    WITH old AS (
        SELECT ctid AS place, key, sink FROM outbox WHERE due_at < now() - interval '7 days' LIMIT 2000 FOR UPDATE SKIP LOCKED
    ), stale AS (
        DELETE FROM outbox WHERE ctid = ANY (ARRAY(
            SELECT place FROM old
            UNION ALL
            SELECT o.ctid FROM (SELECT DISTINCT key, sink FROM old) s, outbox o
            WHERE o.key::text || o.sink = s.key::text || s.sink AND NOT isfinite(o.due_at)))
        RETURNING alert, sink, attempts, reached
    ), kept AS (
        INSERT INTO deliveries (alert, sink, attempts, partial, error)
        SELECT alert, sink, attempts, reached IS NOT NULL, 'No replica took this delivery for 7 days. Was the sink removed?' FROM stale
    )
    SELECT ARRAY(SELECT alert FROM stale) INTO v_alerts;
    PERFORM release_windows_vX(v_alerts);
    RETURN CASE WHEN v_alerts <> '{}' OR v_resumed = 2000 THEN p_after END;
END $$;
