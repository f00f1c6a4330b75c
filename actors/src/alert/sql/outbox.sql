CREATE FUNCTION is_paused_vX(p_sink text) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM sink_pauses WHERE sink = p_sink AND until > now());
END $$;

-- Takes a sink's due deliveries for p_seconds, gravest first. Those of one name and subject go in
-- turn, except that a P0 waits only for an earlier resolve.
CREATE FUNCTION take_deliveries_vX(p_sink text, p_token uuid, p_seconds float8, p_most bigint)
RETURNS SETOF json LANGUAGE plpgsql AS $$
BEGIN
    IF is_paused_vX(p_sink) THEN
        RETURN;
    END IF;
    RETURN QUERY
    WITH taken AS (
        UPDATE outbox SET token = p_token, taken_until = now() + make_interval(secs => p_seconds), attempts = attempts + 1
        WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM outbox o
            WHERE sink = p_sink AND due_at <= now() AND taken_until <= now()
                AND (SELECT turn FROM outbox e
                     WHERE e.key = o.key AND e.sink = o.sink || '' AND e.turn < o.turn
                         AND (e.resolves OR o.resolves OR o.severity > 0)
                     ORDER BY e.turn LIMIT 1) IS NULL
            ORDER BY severity, due_at LIMIT p_most FOR UPDATE SKIP LOCKED))
        RETURNING alert, turn, attempts
    )
    SELECT to_json(delivery) FROM taken t, LATERAL (
        SELECT t.turn, t.attempts, date_part('epoch', now() - raised_at) AS age, id AS alert_id, key, status, name,
            subject, 'P' || severity AS severity, message, labels, raised_at
        FROM alerts WHERE id = t.alert LIMIT 1) delivery;
END $$;

-- Records attempts that were made under their token. One with p_retry is tried again that much
-- later; the rest have ended. p_pause is the longest Retry-After among them.
CREATE FUNCTION settle_deliveries_vX(
    p_sink text, p_keys uuid[], p_turns bigint[], p_tokens uuid[], p_errors text[], p_retry float8[],
    p_pause float8, p_notices jsonb
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_ended uuid[];
BEGIN
    IF p_pause > 0 THEN
        INSERT INTO sink_pauses VALUES (p_sink, now() + make_interval(secs => p_pause))
        ON CONFLICT (sink) DO UPDATE SET until = greatest(sink_pauses.until, excluded.until);
    END IF;
    WITH ours AS MATERIALIZED (
        SELECT o.place, r.error, r.retry
        FROM (SELECT unnest(p_keys) AS key, unnest(p_turns) AS turn, unnest(p_tokens) AS token,
            unnest(p_errors) AS error, unnest(p_retry) AS retry) r, LATERAL (
            SELECT ctid AS place FROM outbox
            WHERE key = r.key AND sink = p_sink AND turn = r.turn AND token = r.token ORDER BY turn LIMIT 1) o
    ), retried AS (
        UPDATE outbox o SET due_at = now() + make_interval(secs => r.retry), taken_until = '-infinity', token = NULL, error = r.error
        FROM ours r WHERE r.retry IS NOT NULL AND o.ctid = r.place
    ), ended AS (
        DELETE FROM outbox o USING ours r WHERE r.retry IS NULL AND o.ctid = r.place
        RETURNING o.alert, o.attempts, r.error
    ), kept AS (
        INSERT INTO deliveries (alert, sink, attempts, error) SELECT alert, p_sink, attempts, error FROM ended
    )
    SELECT ARRAY(SELECT alert FROM ended WHERE error IS NOT NULL) INTO v_ended;
    IF v_ended <> '{}' THEN
        PERFORM record_notices_vX(p_notices, v_ended);
    END IF;
END $$;

CREATE FUNCTION outbox_depth_vX() RETURNS json LANGUAGE sql AS $$
    SELECT coalesce(json_object_agg(sink, depth), '{}') FROM (SELECT sink, count(*) AS depth FROM outbox GROUP BY sink) s
$$;
