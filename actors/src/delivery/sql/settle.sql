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
    p_pause float8, p_alerts jsonb
) RETURNS SETOF json LANGUAGE plpgsql AS $$
DECLARE
    v_failed uuid[];
    v_keys uuid[];
BEGIN
    IF p_pause > 0 THEN
        INSERT INTO sink_pauses VALUES (p_sink, now() + make_interval(secs => p_pause))
        ON CONFLICT (sink) DO UPDATE SET until = greatest(sink_pauses.until, excluded.until);
    END IF;
    WITH ours AS MATERIALIZED (
        SELECT o.place, r.error, r.reached, r.retry
        FROM (SELECT unnest(p_keys) AS key, unnest(p_turns) AS turn, unnest(p_tokens) AS token,
            unnest(p_errors) AS error, unnest(p_reached) AS reached, unnest(p_retry) AS retry) r, LATERAL (
            -- Each row is looked up once, and then written by its `ctid`.
            SELECT ctid AS place FROM outbox
            WHERE key = r.key AND sink = p_sink AND turn = r.turn AND token = r.token ORDER BY turn LIMIT 1) o
    ), retried AS (
        UPDATE outbox o SET due_at = now() + make_interval(secs => r.retry), taken_until = now(), token = NULL,
            error = r.error, reached = r.reached
        FROM ours r WHERE r.retry IS NOT NULL AND o.ctid = r.place
    ), ended AS (
        DELETE FROM outbox o USING ours r WHERE r.retry IS NULL AND o.ctid = r.place
        RETURNING o.key, o.alert, o.event, o.attempts, r.error, r.reached
    ), kept AS (
        INSERT INTO deliveries (alert, sink, attempts, error, partial)
        SELECT alert, p_sink, attempts, error, reached IS NOT NULL FROM ended WHERE event IS NULL
    )
    SELECT array_agg(alert), array_agg(key) INTO v_failed, v_keys FROM ended WHERE error IS NOT NULL;
    IF v_failed <> '{}' THEN
        RETURN QUERY SELECT to_json(key) FROM release_windows_vX(v_failed) key;
        PERFORM record_own_alerts_vX(p_alerts, v_keys);
    END IF;
END $$;
