-- For each alert, in order, the alert that holds its window and the seconds left. A late copy gets its resolve.
-- A firing that began later than any on record gets nulls, since record_alerts must note it.
--
-- It takes no lock and writes nothing, unless a repeat brings a new end. That is stored before the answer, since the incident
-- would otherwise be resolved at its old end. `counted` has the places of those repeats.
CREATE FUNCTION find_windows_vX(
    p_keys uuid[], p_severities smallint[], p_starts timestamptz[], p_ends timestamptz[],
    OUT holders uuid[], OUT remaining float8[], OUT counted int[], OUT silences uuid
) LANGUAGE plpgsql AS $$
DECLARE
    v_keys uuid[];
    v_stored uuid[];
BEGIN
    SELECT array_agg(i.holder), array_agg(i.rest), array_agg(r.key) FILTER (WHERE i.has_new_end), array_agg(n::int) FILTER (WHERE i.has_new_end),
        (SELECT version FROM silences_version)
    INTO holders, remaining, v_keys, counted, silences
    FROM unnest(p_keys, p_severities, p_starts, p_ends) WITH ORDINALITY r (key, severity, start, ends, n)
    LEFT JOIN LATERAL (
        SELECT CASE WHEN is_late THEN resolved_by ELSE held_by[r.severity] END AS holder,
            CASE WHEN is_late THEN 0.001 ELSE date_part('epoch', until[r.severity] - now()) END AS rest,
            NOT is_late AND r.ends IS DISTINCT FROM ends_at AS has_new_end
        FROM (SELECT *, is_late_vX(r.start, source_start, sender_end, now() - resolved_at) AS is_late FROM incidents WHERE key = r.key) i
        WHERE is_late OR (until[r.severity] > now() AND (r.start IS NULL OR r.start <= source_start))
        LIMIT 1) i ON true;
    IF v_keys IS NULL THEN
        RETURN;
    END IF;
    WITH stored AS (
        UPDATE incidents i SET (ends_at, check_at, count, repeats, repeated_at) = (
            SELECT p_ends[last], least(i.check_at, coalesce(p_ends[last], now())), coalesce(i.count, 1) + times,
                ARRAY[coalesce(i.repeats[1], 0) + times * (p_severities[last] = 1)::int, coalesce(i.repeats[2], 0) + times * (p_severities[last] = 2)::int,
                      coalesce(i.repeats[3], 0) + times * (p_severities[last] = 3)::int], now()
            -- `OFFSET 0` keeps the subquery from being inlined, so that the array is searched once for each row.
            FROM (SELECT counted[places[cardinality(places)]] AS last, cardinality(places) AS times
                  FROM (SELECT array_positions(v_keys, i.key) AS places OFFSET 0) p OFFSET 0) r)
        WHERE key = ANY (v_keys) AND worst IS NOT NULL RETURNING key
    )
    SELECT ARRAY(SELECT key FROM stored) INTO v_stored;
    -- Those that were resolved meanwhile are new alerts.
    IF cardinality(v_stored) < cardinality(v_keys) THEN
        FOR n IN 1 .. cardinality(v_keys) LOOP
            CONTINUE WHEN v_keys[n] = ANY (v_stored);
            holders[counted[n]] := NULL;
        END LOOP;
    END IF;
END $$;

-- Opens each alert's window and queues its deliveries, unless the window is held. For the sinks in
-- p_ready the caller has room, and takes those deliveries that nothing stands before. They come
-- back as `taken`, with their sinks and turns. A sink that takes only some of the alerts has a y or an n for each in p_wanted.
-- An alert with one of p_silences is withheld instead. Unless the silences are of p_version, it does nothing and gives nulls.
CREATE FUNCTION record_alerts_vX(
    p_ids uuid[], p_keys uuid[], p_severities smallint[], p_seconds float8[], p_starts timestamptz[],
    p_names text[], p_subjects text[], p_messages text[], p_labels text[], p_sinks text[], p_floors smallint[],
    p_wanted text[], p_ready text[], p_token uuid, p_taken_for float8,
    p_ends timestamptz[], p_lasts float8[], p_silences uuid[], p_version uuid,
    OUT accepted uuid[], OUT at timestamptz, OUT taken uuid[], OUT sinks text[], OUT turns bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    v_ids uuid[];
    v_keys uuid[];
    v_severities smallint[];
BEGIN
    IF p_version <> (SELECT version FROM silences_version) THEN
        RETURN;
    END IF;
    WITH asked AS (
        SELECT *, CASE WHEN severity > 0 THEN now() + make_interval(secs => seconds) END AS until
        FROM (SELECT unnest(p_ids) AS id, unnest(p_keys) AS key, unnest(p_severities) AS severity,
            unnest(p_seconds) AS seconds, unnest(p_starts) AS start, unnest(p_names) AS name,
            unnest(p_subjects) AS subject, unnest(p_messages) AS message, unnest(p_labels) AS labels,
            unnest(p_ends) AS ends, make_interval(secs => unnest(p_lasts)) AS lasts, unnest(p_silences) AS silence) r
    ), won AS (
        -- The claim. P0 has no window, so it always wins.
        INSERT INTO incidents AS i (key, raised_at, source_start, worst, until, held_by,
                                    since, severity, count, repeated_at, lasts, ends_at, told, check_at)
        SELECT DISTINCT ON (key) key, now(), start, severity,
            array_fill(until, '{1}', ARRAY[severity]), array_fill(id, '{1}', ARRAY[severity]),
            now(), severity, CASE WHEN severity = 0 THEN cardinality(array_positions(p_keys, key)) ELSE 1 END, now(), lasts, ends,
            CASE WHEN silence IS NOT NULL THEN 4 END, coalesce(ends, now() + lasts)
        FROM asked ORDER BY key, severity, start DESC NULLS LAST
        ON CONFLICT (key) DO UPDATE
        SET raised_at = now(), source_start = greatest(i.source_start, excluded.source_start),
            worst = least(i.worst, excluded.worst),
            until[excluded.worst] = excluded.until[excluded.worst],
            held_by[excluded.worst] = excluded.held_by[excluded.worst],
            (since, severity, count) = (
                SELECT CASE WHEN goes_on THEN least(coalesce(i.since, i.raised_at), now()) ELSE now() END,
                    least(CASE WHEN goes_on THEN coalesce(i.severity, i.worst) END, excluded.worst),
                    CASE WHEN goes_on THEN coalesce(i.count, 1) ELSE 0 END + excluded.count
                FROM (SELECT i.worst IS NOT NULL AND i.check_at IS NOT NULL AS goes_on) episode),
            repeated_at = now(), lasts = excluded.lasts, check_at = least(i.check_at, excluded.check_at),
            ends_at = excluded.ends_at,
            told = nullif(least(CASE WHEN i.worst IS NOT NULL THEN coalesce(i.told, i.worst) END, coalesce(excluded.told, excluded.worst)),
                          least(i.worst, excluded.worst))
        WHERE (i.until[excluded.worst] > now()) IS NOT TRUE
            AND (excluded.worst = 0 OR NOT is_late_vX(excluded.source_start, i.source_start, i.sender_end, now() - i.resolved_at))
        RETURNING held_by
    ), raised AS (
        INSERT INTO alerts (id, key, raised_at, window_until, severity, status, name, subject, message, labels, silenced_by)
        SELECT id, key, now(), until, severity, 'firing', name, subject, message, labels::jsonb, silence FROM asked
        WHERE id IN (SELECT unnest(held_by) FROM won) OR severity = 0
        RETURNING id, key, severity, silenced_by IS NULL AS goes
    )
    SELECT coalesce(array_agg(id), '{}'), array_agg(id) FILTER (WHERE goes), array_agg(key) FILTER (WHERE goes),
        array_agg(severity) FILTER (WHERE goes), now()
    INTO accepted, v_ids, v_keys, v_severities, at FROM raised;

    IF cardinality(accepted) > coalesce(cardinality(v_ids), 0) THEN
        INSERT INTO withheld
        SELECT key, severity, id, silence, lock_silence_vX(silence, p_version)
        FROM unnest(p_ids, p_keys, p_severities, p_silences) r (id, key, severity, silence) WHERE silence IS NOT NULL AND id = ANY (accepted)
        ON CONFLICT (key, severity) DO UPDATE SET alert = excluded.alert, silence = excluded.silence, until = excluded.until;
    END IF;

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
                  (SELECT unnest(v_ids) AS id, unnest(v_keys) AS key, unnest(v_severities) AS severity) a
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
                                   subject text, message text, labels text, sinks text[], floors smallint[],
                                   ends timestamptz, lasts float8, silence uuid),
            record_alerts_vX(ARRAY[n.id], ARRAY[n.key], ARRAY[n.severity], ARRAY[n.seconds], ARRAY[n.start], ARRAY[n.name],
                             ARRAY[n.subject], ARRAY[n.message], ARRAY[n.labels], n.sinks, n.floors, NULL, '{}', NULL, NULL,
                             ARRAY[n.ends], ARRAY[n.lasts], ARRAY[n.silence], NULL));
END $$;

-- Records those of the alerts that are about something that did happen.
CREATE FUNCTION record_own_alerts_vX(p_alerts jsonb, p_happened uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM record_own_alert_vX(n) FROM jsonb_array_elements(p_alerts) n WHERE (n ->> 'about')::uuid = ANY (p_happened);
END $$;

-- Puts an alert on record that p_delivered received p_age seconds ago, while PostgreSQL was away.
-- If a resolve has come since, or it was a late copy, announces that too, as p_resolve, and gives true.
CREATE FUNCTION record_delivered_vX(p_alert jsonb, p_delivered text[], p_age float8, p_raised timestamptz, p_resolve uuid) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    v_id uuid := p_alert ->> 'id';
    v_key uuid := p_alert ->> 'key';
    -- The age alone gives too late a time, by as long as this call was on its way.
    v_raised timestamptz := least(p_raised, now() - make_interval(secs => p_age));
    v_severity smallint := p_alert ->> 'severity';
    v_start timestamptz := p_alert ->> 'start';
    v_before incidents;
    v_resolved boolean;
BEGIN
    SELECT * INTO v_before FROM incidents WHERE key = v_key FOR UPDATE;
    v_resolved := (v_before.resolved_at > v_raised) IS TRUE AND (v_before.source_end < v_start) IS NOT TRUE;
    -- A late copy has gone out all the same, and so needs a record and a resolve.
    IF v_severity > 0 AND is_late_vX(v_start, v_before.source_start, v_before.sender_end, v_raised - v_before.resolved_at) THEN
        v_resolved := true;
        p_alert := p_alert - 'start';
    END IF;
    IF NOT EXISTS (SELECT FROM alerts WHERE id = v_id) THEN
        IF v_resolved AND v_before.worst IS NOT NULL THEN
            RETURN to_json(false);
        END IF;
        -- It takes the place of a silenced one, so that its resolve is announced.
        WITH replaced AS (
            DELETE FROM withheld WHERE key = v_key AND severity = v_severity AND p_alert ->> 'silence' IS NULL
            RETURNING severity, alert
        )
        UPDATE incidents SET until[r.severity] = NULL FROM replaced r WHERE key = v_key AND held_by[r.severity] = r.alert;
        -- Its repeats since then were not noted, so its end moves on by as much.
        PERFORM record_own_alert_vX(p_alert || jsonb_build_object('ends', (p_alert ->> 'ends')::timestamptz + make_interval(secs => p_age)));
        UPDATE alerts SET raised_at = v_raised,
            window_until = least(window_until, CASE WHEN severity > 0 THEN v_raised + make_interval(secs => (p_alert ->> 'lasts')::float8) END)
        WHERE id = v_id;
        UPDATE incidents SET since = least(since, v_raised) WHERE key = v_key AND v_id = ANY (held_by);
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
        -- This resolve says nothing new of the sender.
        UPDATE incidents SET sender_end = v_before.sender_end, source_end = v_before.source_end WHERE key = v_key;
    END IF;
    RETURN to_json(v_resolved);
END $$;
