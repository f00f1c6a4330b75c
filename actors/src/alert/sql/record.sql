-- For each alert, in order, the alert that holds its window and the seconds left. It takes no lock.
-- A firing that began later than any on record gets nulls, since record_alerts must note it.
CREATE FUNCTION find_windows_vX(p_keys uuid[], p_severities smallint[], p_starts timestamptz[], OUT holders uuid[], OUT remaining float8[])
STABLE LANGUAGE plpgsql AS $$
BEGIN
    SELECT array_agg(i.holder), array_agg(i.rest) INTO holders, remaining
    FROM (SELECT unnest(p_keys) AS key, unnest(p_severities) AS severity, unnest(p_starts) AS start) r
    LEFT JOIN LATERAL (
        SELECT held_by[r.severity] AS holder, date_part('epoch', until[r.severity] - now()) AS rest
        FROM incidents WHERE key = r.key AND until[r.severity] > now() AND (r.start IS NULL OR r.start <= source_start)
        LIMIT 1) i ON true;
END $$;

-- Opens each alert's window and queues its deliveries, unless the window is held. For the sinks in
-- p_ready the caller has room, and takes those deliveries that nothing stands before. They come
-- back as `taken`, with their sinks and turns. A sink that takes only some of the alerts has a y or an n for each in p_wanted.
CREATE FUNCTION record_alerts_vX(
    p_ids uuid[], p_keys uuid[], p_severities smallint[], p_seconds float8[], p_starts timestamptz[],
    p_names text[], p_subjects text[], p_messages text[], p_labels text[], p_sinks text[], p_floors smallint[],
    p_wanted text[], p_ready text[], p_token uuid, p_taken_for float8,
    OUT accepted uuid[], OUT at timestamptz, OUT taken uuid[], OUT sinks text[], OUT turns bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    v_keys uuid[];
    v_severities smallint[];
BEGIN
    WITH asked AS (
        SELECT *, CASE WHEN severity > 0 THEN now() + make_interval(secs => seconds) END AS until
        FROM (SELECT unnest(p_ids) AS id, unnest(p_keys) AS key, unnest(p_severities) AS severity,
            unnest(p_seconds) AS seconds, unnest(p_starts) AS start, unnest(p_names) AS name,
            unnest(p_subjects) AS subject, unnest(p_messages) AS message, unnest(p_labels) AS labels) r
    ), won AS (
        -- The claim. P0 has no window, so it always wins.
        INSERT INTO incidents AS i (key, raised_at, source_start, worst, until, held_by)
        SELECT DISTINCT ON (key) key, now(), start, severity,
            array_fill(until, '{1}', ARRAY[severity]), array_fill(id, '{1}', ARRAY[severity])
        FROM asked ORDER BY key, severity, start DESC NULLS LAST
        ON CONFLICT (key) DO UPDATE
        SET raised_at = now(), source_start = greatest(i.source_start, excluded.source_start),
            worst = least(i.worst, excluded.worst),
            until[excluded.worst] = excluded.until[excluded.worst],
            held_by[excluded.worst] = excluded.held_by[excluded.worst]
        WHERE (i.until[excluded.worst] > now()) IS NOT TRUE
        RETURNING held_by
    ), raised AS (
        INSERT INTO alerts (id, key, raised_at, window_until, severity, status, name, subject, message, labels)
        SELECT id, key, now(), until, severity, 'firing', name, subject, message, labels::jsonb FROM asked
        WHERE id IN (SELECT unnest(held_by) FROM won) OR severity = 0
        RETURNING id, key, severity
    )
    SELECT coalesce(array_agg(id), '{}'), array_agg(key), array_agg(severity), now() INTO accepted, v_keys, v_severities, at FROM raised;

    -- A firing that began later is noted even if it is a duplicate, so that no older resolve closes it.
    IF cardinality(accepted) < cardinality(p_ids) AND array_remove(p_starts, NULL) <> '{}' THEN
        -- The `ctid` forces one lookup for each key. A plain join could scan the whole index of a table that was empty.
        UPDATE incidents i SET source_start = r.start
        FROM (SELECT max(start) AS start, (SELECT ctid FROM incidents WHERE key = r.key) AS place
              FROM (SELECT unnest(p_keys) AS key, unnest(p_starts) AS start) r GROUP BY key) r
        WHERE i.ctid = r.place AND r.start > coalesce(i.source_start, '-infinity');
    END IF;

    -- This has a new snapshot, and so sees a resolve that was committed while the claim waited for its lock.
    WITH queued AS (
        INSERT INTO outbox (key, alert, severity, resolves, sink, token, taken_until, attempts)
        SELECT key, id, severity, false, sink, CASE WHEN goes THEN p_token END,
            CASE WHEN goes THEN now() + make_interval(secs => p_taken_for) ELSE '-infinity' END, goes::int
        -- `|| ''` keeps the planner off the index of due deliveries. Each `OFFSET 0` keeps a subquery from being
        -- inlined, so that `ready` is computed once for each sink and `goes` once for each delivery.
        FROM (SELECT a.*, s.sink, s.ready
                  AND (SELECT turn FROM outbox WHERE key = a.key AND sink = s.sink || '' ORDER BY turn LIMIT 1) IS NULL AS goes
              FROM (SELECT sink, floor, wanted, sink = ANY (p_ready) AND NOT is_paused_vX(sink) AS ready
                    FROM (SELECT unnest(p_sinks) AS sink, unnest(p_floors) AS floor, unnest(p_wanted) AS wanted) s OFFSET 0) s,
                  (SELECT unnest(accepted) AS id, unnest(v_keys) AS key, unnest(v_severities) AS severity) a
              WHERE a.severity <= s.floor AND (s.wanted IS NULL OR substr(s.wanted, array_position(p_ids, a.id), 1) = 'y') OFFSET 0) d
        RETURNING alert, sink, turn, token
    )
    SELECT coalesce(array_agg(alert), '{}'), coalesce(array_agg(sink), '{}'), coalesce(array_agg(turn), '{}')
    INTO taken, sinks, turns FROM queued WHERE token IS NOT NULL;
END $$;

-- Records one alert that comes as JSON, with its own list of sinks.
CREATE FUNCTION record_own_alert_vX(p jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT accepted <> '{}'
        FROM jsonb_to_record(p) n (id uuid, key uuid, severity smallint, seconds float8, start timestamptz, name text,
                                   subject text, message text, labels text, sinks text[], floors smallint[]),
            record_alerts_vX(ARRAY[n.id], ARRAY[n.key], ARRAY[n.severity], ARRAY[n.seconds], ARRAY[n.start], ARRAY[n.name],
                             ARRAY[n.subject], ARRAY[n.message], ARRAY[n.labels], n.sinks, n.floors, NULL, '{}', NULL, NULL));
END $$;

-- Records those of the alerts that are about something that did happen.
CREATE FUNCTION record_own_alerts_vX(p_alerts jsonb, p_happened uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM record_own_alert_vX(n) FROM jsonb_array_elements(p_alerts) n WHERE (n ->> 'about')::uuid = ANY (p_happened);
END $$;

-- Puts an alert on record that p_delivered received p_age seconds ago, while PostgreSQL was away.
-- If a resolve has come since, announces that too, as p_resolve, and gives true.
CREATE FUNCTION record_delivered_vX(p_alert jsonb, p_delivered text[], p_age float8, p_resolve uuid) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_id uuid := p_alert ->> 'id';
    v_key uuid := p_alert ->> 'key';
    v_raised timestamptz := now() - make_interval(secs => p_age);
    v_before incidents;
    v_resolved boolean;
BEGIN
    SELECT * INTO v_before FROM incidents WHERE key = v_key FOR UPDATE;
    v_resolved := (v_before.resolved_at > v_raised) IS TRUE
        AND (v_before.source_end < (p_alert ->> 'start')::timestamptz) IS NOT TRUE;
    IF NOT EXISTS (SELECT FROM alerts WHERE id = v_id) THEN
        IF v_resolved AND v_before.worst IS NOT NULL THEN
            RETURN to_json(false);
        END IF;
        PERFORM record_own_alert_vX(p_alert);
        UPDATE alerts SET raised_at = v_raised WHERE id = v_id;
    ELSE
        v_resolved := false;
    END IF;
    -- Where it overtook an older resolve, it is sent again, so that the sink ends up right.
    WITH done AS (
        DELETE FROM outbox o WHERE key = v_key AND alert = v_id AND sink = ANY (p_delivered)
            AND NOT EXISTS (SELECT FROM outbox WHERE key = v_key AND sink = o.sink AND resolves AND turn < o.turn)
            AND NOT EXISTS (SELECT FROM deliveries
                            WHERE alert = v_before.resolved_by AND sink = o.sink AND finished_at > v_raised AND NOT v_resolved)
        RETURNING sink
    )
    INSERT INTO deliveries (alert, sink, attempts, finished_at) SELECT v_id, sink, 1, v_raised FROM done;
    UPDATE outbox SET reached = p_alert -> 'reached' -> sink WHERE key = v_key AND alert = v_id AND sink <> ALL (p_delivered);
    IF v_resolved THEN
        PERFORM resolve_own_alert_vX(p_alert || jsonb_build_object('id', p_resolve, 'message', ''));
    END IF;
    RETURN to_json(v_resolved);
END $$;
