CREATE FUNCTION is_paused_vX(p_sink text) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM sink_pauses WHERE sink = p_sink AND until > now());
END $$;

-- Takes a sink's due deliveries for p_seconds, gravest first. Those of one name and subject go in
-- turn, except that a P0 waits only for an earlier resolve. A sink with p_paces gives one, and is then paused.
CREATE FUNCTION take_deliveries_vX(p_sink text, p_token uuid, p_seconds float8, p_most bigint, p_paces float8[])
RETURNS SETOF json LANGUAGE plpgsql AS $$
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
    RETURN QUERY
    WITH taken AS (
        UPDATE outbox SET token = p_token, taken_until = now() + make_interval(secs => p_seconds), attempts = attempts + 1
        WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM outbox o
            WHERE sink = p_sink AND due_at <= now() AND taken_until <= now()
                AND CASE WHEN o.resolves OR o.severity > 0
                    THEN (SELECT turn FROM outbox WHERE key = o.key AND sink = o.sink || '' AND turn < o.turn
                          ORDER BY turn LIMIT 1)
                    ELSE (SELECT turn FROM outbox WHERE key::text || sink = o.key::text || o.sink AND turn < o.turn AND resolves
                          ORDER BY turn LIMIT 1) END IS NULL
            ORDER BY severity, due_at LIMIT p_most FOR UPDATE SKIP LOCKED))
        RETURNING alert, turn, attempts, reached, p_paces[resolves::int * 4 + severity + 1] AS pace
    ), paused AS (
        INSERT INTO sink_pauses SELECT p_sink, clock_timestamp() + make_interval(secs => pace) FROM taken WHERE pace > 0
        ON CONFLICT (sink) DO UPDATE SET until = greatest(sink_pauses.until, excluded.until)
    )
    SELECT to_json(delivery) FROM taken t, LATERAL (
        SELECT t.turn, t.attempts, coalesce(t.reached, '[]') AS reached, date_part('epoch', now() - raised_at) AS age,
            id AS alert_id, key, status, name, subject, 'P' || severity AS severity, message, labels, raised_at
        FROM alerts WHERE id = t.alert LIMIT 1) delivery;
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

-- Ends the windows of those of these alerts that reached nobody and have no delivery left. Gives their keys.
CREATE FUNCTION release_windows_vX(p_alerts uuid[]) RETURNS SETOF uuid LANGUAGE plpgsql AS $$
DECLARE
    a record;
BEGIN
    FOR a IN SELECT id, key, severity FROM alerts WHERE id = ANY (p_alerts) AND window_until > now() ORDER BY key LOOP
        -- Under this lock, the later of two sinks that fail at once sees the other's failure.
        PERFORM FROM incidents WHERE key = a.key FOR UPDATE;
        IF NOT EXISTS (SELECT FROM outbox WHERE key = a.key AND alert = a.id)
            AND NOT EXISTS (SELECT FROM deliveries WHERE alert = a.id AND (error IS NULL OR partial))
        THEN
            UPDATE incidents SET until[a.severity] = NULL WHERE key = a.key AND held_by[a.severity] = a.id;
            UPDATE alerts SET window_until = now() WHERE id = a.id;
            RETURN NEXT a.key;
        END IF;
    END LOOP;
END $$;

-- Records attempts that were made under their token. One with p_retry is tried again that much
-- later; the rest have ended. p_pause is the longest Retry-After among them. Gives the keys whose window it ended.
CREATE FUNCTION settle_deliveries_vX(
    p_sink text, p_keys uuid[], p_turns bigint[], p_tokens uuid[], p_errors text[], p_reached jsonb[], p_retry float8[],
    p_pause float8, p_notices jsonb
) RETURNS SETOF json LANGUAGE plpgsql AS $$
DECLARE
    v_failed uuid[];
BEGIN
    IF p_pause > 0 THEN
        INSERT INTO sink_pauses VALUES (p_sink, now() + make_interval(secs => p_pause))
        ON CONFLICT (sink) DO UPDATE SET until = greatest(sink_pauses.until, excluded.until);
    END IF;
    WITH ours AS MATERIALIZED (
        SELECT o.place, r.error, r.reached, r.retry
        FROM (SELECT unnest(p_keys) AS key, unnest(p_turns) AS turn, unnest(p_tokens) AS token,
            unnest(p_errors) AS error, unnest(p_reached) AS reached, unnest(p_retry) AS retry) r, LATERAL (
            SELECT ctid AS place FROM outbox
            WHERE key = r.key AND sink = p_sink AND turn = r.turn AND token = r.token ORDER BY turn LIMIT 1) o
    ), retried AS (
        UPDATE outbox o SET due_at = now() + make_interval(secs => r.retry), taken_until = '-infinity', token = NULL,
            error = r.error, reached = r.reached
        FROM ours r WHERE r.retry IS NOT NULL AND o.ctid = r.place
    ), ended AS (
        DELETE FROM outbox o USING ours r WHERE r.retry IS NULL AND o.ctid = r.place
        RETURNING o.alert, o.attempts, r.error, r.reached
    ), kept AS (
        INSERT INTO deliveries (alert, sink, attempts, error, partial)
        SELECT alert, p_sink, attempts, error, reached IS NOT NULL FROM ended
    )
    SELECT ARRAY(SELECT alert FROM ended WHERE error IS NOT NULL) INTO v_failed;
    IF v_failed <> '{}' THEN
        RETURN QUERY SELECT to_json(key) FROM release_windows_vX(v_failed) key;
        PERFORM record_notices_vX(p_notices, v_failed);
    END IF;
END $$;

CREATE FUNCTION outbox_depth_vX() RETURNS json LANGUAGE sql AS $$
    SELECT coalesce(json_object_agg(sink, depth), '{}') FROM (SELECT sink, count(*) AS depth FROM outbox GROUP BY sink) s
$$;
