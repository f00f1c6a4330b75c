-- The outbox fills and empties faster than its statistics follow, so these statements fix their own plans:
-- - `|| ''` and `+ 0` keep the planner off the index of due deliveries, where it would scan a sink's whole backlog.
-- - `key::text || sink` is the expression of the partial indexes, which no other index can stand in for.
-- - `ctid` passes on the rows that a subquery has limited and locked, since an UPDATE can do neither itself.
-- - `OFFSET 0` keeps a subquery from being inlined, so that it is run once for each outer row.

CREATE FUNCTION is_paused_vX(p_sink text) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM sink_pauses WHERE sink = p_sink AND until > now());
END $$;

-- Takes a sink's due deliveries for p_seconds, gravest first and events last. Those of one key go in
-- turn, except that a P0 waits only for an earlier resolve. A sink with p_paces gives one, and is then paused.
CREATE FUNCTION take_deliveries_vX(
    p_sink text, p_takes_events boolean, p_token uuid, p_seconds float8, p_most bigint, p_paces float8[]
) RETURNS TABLE (key uuid, turn bigint, attempts int, reached jsonb, age float8, alert json, event json) LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    v_events_until timestamptz := now();
BEGIN
    IF p_paces <> '{}' THEN
        -- One replica at a time, or two would each find the sink not paused.
        IF NOT pg_try_advisory_xact_lock(hashtextextended(current_schema() || ' ' || p_sink, 0)) THEN
            RETURN;
        END IF;
        p_most := 1;
    END IF;
    IF is_paused_vX(p_sink) THEN
        RETURN;
    END IF;
    IF p_takes_events THEN
        v_events_until := events_may_go_vX(p_sink);
    END IF;
    RETURN QUERY
    WITH taken AS (
        UPDATE outbox SET token = p_token, taken_until = now() + make_interval(secs => p_seconds), attempts = attempts + 1
        WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM outbox o
            WHERE sink = p_sink AND due_at <= now() AND taken_until <= CASE WHEN event IS NULL THEN now() ELSE v_events_until END
                AND CASE WHEN o.resolves OR o.severity > 0
                    THEN (SELECT turn FROM outbox WHERE key = o.key AND sink = o.sink || '' AND turn < o.turn
                          ORDER BY turn LIMIT 1)
                    ELSE (SELECT turn FROM outbox WHERE key::text || sink = o.key::text || o.sink AND turn < o.turn AND resolves
                          ORDER BY turn LIMIT 1) END IS NULL
            ORDER BY severity, due_at LIMIT p_most FOR UPDATE SKIP LOCKED))
        RETURNING key, alert, event, turn, attempts, reached, retried_at,
            p_paces[CASE WHEN event IS NULL THEN resolves::int * 4 + severity + 1 ELSE 9 END] AS pace
    ), paused AS (
        INSERT INTO sink_pauses SELECT p_sink, clock_timestamp() + make_interval(secs => pace) FROM taken WHERE pace > 0
        ON CONFLICT (sink) DO UPDATE SET until = greatest(sink_pauses.until, excluded.until)
    )
    SELECT t.key, t.turn, t.attempts, t.reached, date_part('epoch', now() - coalesce(t.retried_at, c.at)), c.alert, c.event FROM taken t, LATERAL (
        SELECT raised_at AS at, to_json(a) AS alert, NULL::json AS event FROM (
            SELECT id AS alert_id, key, status, name, subject, 'P' || severity AS severity, message, labels, raised_at
            FROM alerts WHERE t.event IS NULL AND id = t.alert LIMIT 1) a
        UNION ALL
        SELECT at, NULL, to_json(e) FROM (
            SELECT position, at, type, by, app, coalesce(data::json, deployment_json_vX(deployment)) AS data
            FROM events WHERE position = t.event LIMIT 1) e) c;
END $$;

-- Defers those of a sink's first due deliveries that wait behind another. The trigger resume_deliveries
-- makes them due again. Tells whether there may be many more.
CREATE FUNCTION defer_deliveries_vX(p_sink text) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    v_count bigint;
BEGIN
    UPDATE outbox SET due_at = 'infinity' WHERE ctid = ANY (ARRAY(
        SELECT free.place
        FROM (SELECT ctid AS place, * FROM outbox WHERE sink = p_sink AND due_at <= now() AND token IS NULL
              ORDER BY severity, due_at LIMIT 2000) o,
            LATERAL (SELECT CASE WHEN o.resolves OR o.severity > 0
                THEN (SELECT ctid FROM outbox WHERE key = o.key AND sink = o.sink || '' AND turn < o.turn
                      ORDER BY turn LIMIT 1)
                ELSE (SELECT ctid FROM outbox WHERE key::text || sink = o.key::text || o.sink AND turn < o.turn AND resolves
                      ORDER BY turn LIMIT 1) END AS place OFFSET 0) ahead,
            -- With this lock the delivery ahead ends only after this commit, so its trigger sees the deferral.
            LATERAL (SELECT o.place FROM outbox WHERE ctid = ahead.place FOR KEY SHARE SKIP LOCKED) blocked,
            LATERAL (SELECT ctid AS place FROM outbox WHERE ctid = blocked.place FOR NO KEY UPDATE SKIP LOCKED) free));
    GET DIAGNOSTICS v_count = ROW_COUNT;
    RETURN to_json(v_count >= 500);
END $$;

CREATE FUNCTION outbox_depth_vX() RETURNS json LANGUAGE sql AS $$
    SELECT coalesce(json_object_agg(sink, depth), '{}') FROM (SELECT sink, count(*) AS depth FROM outbox GROUP BY sink) s
$$;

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
        RETURNING alert, event, sink, attempts, reached
    ), kept AS (
        INSERT INTO deliveries (alert, sink, attempts, partial, error)
        SELECT alert, sink, attempts, reached IS NOT NULL, 'No replica took this delivery for 7 days. Was the sink removed?'
        FROM stale WHERE event IS NULL
    )
    SELECT ARRAY(SELECT alert FROM stale) INTO v_alerts;
    PERFORM release_windows_vX(v_alerts);
    RETURN CASE WHEN v_alerts <> '{}' OR v_resumed = 2000 THEN p_after END;
END $$;
