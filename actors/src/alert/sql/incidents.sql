-- The alert that an incident shows. Ids rise with time.
CREATE FUNCTION latest_alert_vX(p_held_by uuid[], p_resolved_by uuid) RETURNS uuid IMMUTABLE LANGUAGE sql AS $$
    SELECT coalesce(greatest(p_held_by[0], p_held_by[1], p_held_by[2], p_held_by[3]), p_resolved_by)
$$;

-- When an incident with no end lapses. Version 1 kept only the windows, and none for a P0.
CREATE FUNCTION lapses_at_vX(i incidents) RETURNS timestamptz IMMUTABLE LANGUAGE sql AS $$
    SELECT coalesce(greatest(i.repeated_at + i.lasts, i.until[1], i.until[2], i.until[3]), i.raised_at + interval '15 minutes')
$$;

-- Whether a firing that began at p_start is on record, and belongs to the episode that its sender has just resolved. That
-- holds only for a while, so that no sender's time can block its alerts for long.
CREATE FUNCTION is_late_vX(p_start timestamptz, p_known_start timestamptz, p_sender_end timestamptz, p_since_resolve interval)
RETURNS boolean IMMUTABLE LANGUAGE sql AS $$
    SELECT (p_start <= p_known_start AND p_start < p_sender_end AND p_since_resolve < interval '1 minute') IS TRUE
$$;

-- An alert with what it takes to raise or resolve it again.
CREATE FUNCTION stored_alert_vX(p_id uuid, p_key uuid, p_severity smallint, p_ends_at timestamptz)
RETURNS json STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT json_build_object('id', p_id, 'key', p_key, 'severity', 'P' || p_severity, 'ends_at', p_ends_at,
        'name', coalesce(name, 'unknown'), 'subject', coalesce(subject, ''), 'message', coalesce(message, ''), 'labels', labels,
        'seconds', coalesce(date_part('epoch', window_until - raised_at), 0)) FROM (SELECT) one LEFT JOIN alerts ON id = p_id);
END $$;

-- Lets incidents lapse, and gives those whose end has passed and the withheld alerts whose silence has.
--
-- p_last_check is this replica's previous call. If that is not recent, it may have missed repeats. Every incident then gets
-- as long again as its sender last gave it, up to an hour. A replica of version 1 stores no ends, so it counts as away.
CREATE FUNCTION check_incidents_vX(p_last_check timestamptz) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    v_back timestamptz;
    v_checked bigint;
    v_ended json;
BEGIN
    IF (clock_timestamp() - p_last_check < interval '2 seconds') IS NOT TRUE
        OR EXISTS (SELECT FROM replicas WHERE functions IS NULL AND is_present_vX(seen_at, now()))
    THEN
        UPDATE last_downtime SET ended_at = greatest(ended_at, clock_timestamp());
    END IF;
    v_back := (SELECT ended_at FROM last_downtime);
    WITH due AS MATERIALIZED (
        SELECT ctid AS place, CASE
            WHEN worst IS NULL THEN NULL
            WHEN ends_at IS NULL THEN lapses_at_vX(i)
            WHEN repeated_at > v_back THEN ends_at
            ELSE greatest(ends_at, v_back + least(greatest(ends_at - repeated_at, '0'), '1 hour') + interval '3 seconds') END AS at
        FROM incidents i WHERE check_at <= now() ORDER BY check_at LIMIT 250 FOR NO KEY UPDATE SKIP LOCKED
    ), checked AS (
        -- One that has ended is left to this replica for a moment, and comes again unless that resolves it.
        UPDATE incidents i SET check_at = CASE WHEN at > now() THEN at WHEN at <= now() AND ends_at IS NOT NULL THEN now() + interval '5 seconds' END
        FROM due WHERE i.ctid = due.place
        RETURNING key, held_by, worst, ends_at, at <= now() AND ends_at IS NOT NULL AS has_ended
    )
    SELECT count(*), coalesce(json_agg(stored_alert_vX(latest_alert_vX(held_by, NULL), key, worst, ends_at))
        FILTER (WHERE has_ended), '[]') INTO v_checked, v_ended FROM checked;
    RETURN json_build_object('at', clock_timestamp(), 'ended', v_ended,
        'released', ARRAY(
            SELECT stored_alert_vX(alert, key, severity, NULL)
            FROM withheld w WHERE until <= now() ORDER BY until LIMIT 100),
        'seconds', CASE WHEN v_checked = 250 THEN 0 ELSE date_part('epoch', least(
            (SELECT min(check_at) FROM incidents WHERE check_at > now()), (SELECT min(until) FROM withheld WHERE until > now())) - now()) END);
END $$;

-- The next p_rows incidents after a place in their order, down to the rank p_lowest, with what a search needs.
CREATE FUNCTION scan_incidents_vX(p_rank smallint, p_since timestamptz, p_key uuid, p_lowest smallint, p_rows bigint, p_with_labels boolean)
RETURNS TABLE (rank smallint, began timestamptz, key uuid, name text, subject text, labels jsonb) STABLE LANGUAGE plpgsql AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT rank::smallint, began, listed.key, a.name COLLATE "default", a.subject, a.labels FROM (
        SELECT key, latest_alert_vX(held_by, resolved_by) AS alert, incident_rank(worst, severity, check_at) AS rank,
            coalesce(since, raised_at) AS began
        FROM incidents
        WHERE raised_at IS NOT NULL AND incident_rank(worst, severity, check_at) >= p_lowest::int
            AND (incident_rank(worst, severity, check_at), coalesce(since, raised_at), key) < (p_rank::int, p_since, p_key)
        ORDER BY incident_rank(worst, severity, check_at) DESC, coalesce(since, raised_at) DESC, key DESC LIMIT p_rows) listed
    LEFT JOIN LATERAL (SELECT name, subject, CASE WHEN p_with_labels THEN labels END AS labels FROM alerts WHERE id = listed.alert LIMIT 1) a ON true;
END $$;

CREATE FUNCTION get_incidents_vX(p_keys uuid[]) RETURNS SETOF json STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT json_build_object(
        'key', i.key, 'name', name, 'subject', subject, 'state', ('{resolved,lapsed,firing}'::text[])[rank / 4 + 1],
        'severity', 'P' || 3 - rank % 4, 'message', message, 'labels', labels, 'alert_id', id,
        'since', coalesce(since, i.raised_at), 'last_repeat_at', coalesce(repeated_at, i.raised_at), 'count', coalesce(count, 1 + suppressed),
        'ends_at', CASE WHEN worst IS NULL THEN resolved_at ELSE coalesce(ends_at, lapses_at) END,
        'undelivered', ARRAY(SELECT sink FROM outbox WHERE key = i.key UNION
                             SELECT sink FROM deliveries WHERE alert = ANY (coalesce(held_by, ARRAY[id])) AND error IS NOT NULL ORDER BY 1))
    FROM unnest(p_keys) wanted,
        LATERAL (SELECT *, incident_rank(worst, severity, check_at) AS rank, lapses_at_vX(one) AS lapses_at FROM incidents one WHERE key = wanted LIMIT 1) i,
        LATERAL (SELECT id, name, subject, message, labels, suppressed FROM alerts WHERE id = latest_alert_vX(held_by, resolved_by) LIMIT 1) a;
END $$;

CREATE FUNCTION incident_counts_vX() RETURNS json LANGUAGE sql AS $$
    SELECT json_build_object('firing', (SELECT count(*) FROM incidents WHERE check_at IS NOT NULL),
        'silences', (SELECT count(*) FROM silences WHERE ends_at > now() AND starts_at <= now()))
$$;
