-- Puts a sink's next events into the outbox, and tells whether there may be more. The lock on the sink's position makes
-- that happen once and in order. A new sink starts at p_since, and none gets what is more than a day old.
CREATE FUNCTION queue_events_vX(p_sink text, p_since timestamptz, p_types text[], p_type_stems text[], p_apps text[], p_app_stems text[])
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    c_oldest CONSTANT timestamptz := now() - interval '24 hours';
    v_from bigint := (SELECT position FROM sink_positions WHERE sink = p_sink);
    v_last bigint := last_position_vX();
    v_positions bigint[];
    v_reached bigint;
BEGIN
    IF v_from IS NULL THEN
        INSERT INTO sink_positions VALUES (p_sink, position_before_vX(coalesce(p_since, now()))) ON CONFLICT DO NOTHING;
    ELSIF v_from >= v_last THEN
        RETURN 'false';
    END IF;
    SELECT position INTO v_from FROM sink_positions WHERE sink = p_sink FOR UPDATE SKIP LOCKED;
    IF (v_from < v_last) IS NOT TRUE THEN
        RETURN 'false';
    END IF;
    IF (event_time_vX(v_from + 1) >= c_oldest) IS NOT TRUE THEN
        v_from := least(greatest(v_from, position_before_vX(c_oldest)), v_last);
    END IF;
    SELECT * INTO v_positions, v_reached
    FROM find_events_vX(v_from, v_last, 1000, NULL, p_types, p_type_stems, p_apps, p_app_stems, NULL, NULL);
    INSERT INTO outbox (key, alert, event, severity, resolves, sink, taken_until)
    SELECT left(encode(sha256(convert_to(queue, 'UTF8')), 'hex'), 32)::uuid, gen_random_uuid(), wanted, 4, false, p_sink, least(at, now())
    FROM unnest(v_positions) wanted, LATERAL (
        SELECT at, coalesce(app, concat_ws(' ', split_part(type, '.', 1), data ->> 'name', data ->> 'id')) AS queue
        FROM events WHERE position = wanted LIMIT 1) e;
    UPDATE sink_positions SET position = v_reached WHERE sink = p_sink;
    RETURN to_json(v_reached < v_last);
END $$;

-- The latest taken_until of an event that may be taken now. While a delivery waits, that column says when it was last
-- tried, and for a new event when that happened.
--
-- No event goes while an alert is due or in flight, nor until each alert that awaits a retry has had one since. So a sink
-- that comes back gets its alerts first. Such alerts are retried early, at most five a second, so that those which the
-- sink never takes delay its events by seconds and not by their whole pause.
CREATE FUNCTION events_may_go_vX(p_sink text) RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    v_tried timestamptz;
    v_next timestamptz;
    v_alerts tid[];
    v_spacing interval;
BEGIN
    SELECT min(taken_until), min(due_at), array_agg(ctid) INTO v_tried, v_next, v_alerts FROM generate_series(0, 3) grade, LATERAL (
        SELECT ctid, taken_until, due_at FROM outbox WHERE sink = p_sink AND severity = grade AND due_at < 'infinity'
        ORDER BY due_at LIMIT 250) waiting;
    IF v_next <= now() THEN
        RETURN NULL;
    END IF;
    v_spacing := greatest(10, cardinality(v_alerts)) * interval '200 ms';
    IF v_alerts IS NOT NULL AND EXISTS (
        SELECT FROM outbox WHERE sink = p_sink AND severity = 4 AND due_at <= now() AND taken_until > v_tried AND token IS NULL)
    THEN
        UPDATE outbox SET due_at = now() WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM outbox WHERE ctid = ANY (v_alerts) AND taken_until < now() - v_spacing FOR UPDATE SKIP LOCKED));
    END IF;
    RETURN least(v_tried, now());
END $$;

-- A deployment with the end of its log, for a message about it.
CREATE FUNCTION build_of_vX(p_id uuid) RETURNS json STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT json_build_object('deployment', deployment_json_vX(d), 'log', (
        SELECT right(string_agg(text, '' ORDER BY last_line), 20000)
        FROM (SELECT last_line, right(text, 20000) AS text FROM logs WHERE deployment = d.id ORDER BY last_line DESC LIMIT 20) chunks))
    FROM deployments d WHERE id = p_id);
END $$;
