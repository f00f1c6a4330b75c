-- Closes every window of each name and subject and announces it once, to the sinks that were told.
-- p_ends is when the senders say that the trouble ended. A resolve in neither result had nothing to close.
-- One with p_expiries comes from no sender, and holds only if that is still the incident's end.
CREATE FUNCTION resolve_alerts_vX(
    p_ids uuid[], p_keys uuid[], p_ends timestamptz[], p_names text[], p_subjects text[], p_messages text[],
    p_labels text[], p_sinks text[], p_floors smallint[], p_wanted text[], p_expiries timestamptz[],
    OUT resolved uuid[], OUT outdated uuid[]
) LANGUAGE plpgsql AS $$
DECLARE
    -- Prometheus repeats each resolve for a quarter of an hour. A repeat takes no lock and writes nothing.
    v_keys uuid[] := ARRAY(
        SELECT key FROM (SELECT unnest(p_keys) AS key, unnest(p_ends) AS ended) r
        WHERE (SELECT worst IS NULL AND sender_end >= r.ended FROM incidents WHERE key = r.key) IS NOT TRUE);
BEGIN
    resolved := '{}';
    outdated := '{}';
    IF v_keys = '{}' THEN
        RETURN;
    END IF;
    -- Locks them in order. A resolve with nothing to close is noted too: its alert may have gone out without PostgreSQL.
    INSERT INTO incidents (key, check_at) SELECT DISTINCT unnest(v_keys), NULL::timestamptz ORDER BY 1
    ON CONFLICT (key) DO UPDATE SET worst = NULL WHERE false;

    WITH asked AS (
        SELECT r.*, i.place, i.worst, i.held_by, coalesce(i.told, i.worst) AS told,
            CASE WHEN r.expiry IS NULL THEN (i.source_start > r.ended AND i.source_start <= clock_timestamp()) IS TRUE
                 ELSE i.worst IS NULL OR i.ends_at IS DISTINCT FROM r.expiry END AS is_outdated
        FROM (SELECT unnest(p_ids) AS id, unnest(p_keys) AS key, unnest(p_ends) AS ended, unnest(p_names) AS name,
                unnest(p_subjects) AS subject, unnest(p_messages) AS message, unnest(p_labels) AS labels,
                unnest(p_expiries) AS expiry) r,
            -- The update below writes the row by this `ctid`, which spares a second descent of the index.
            LATERAL (SELECT ctid AS place, worst, held_by, source_start, told, ends_at FROM incidents WHERE key = r.key LIMIT 1) i
        WHERE r.key = ANY (v_keys)
    ), latest AS (
        SELECT DISTINCT ON (key) * FROM asked WHERE NOT is_outdated ORDER BY key, ended DESC NULLS FIRST
    ), closed AS (
        UPDATE incidents i SET worst = NULL, until = NULL, held_by = NULL, resolved_at = now(), told = NULL, ends_at = NULL,
            check_at = NULL, sender_end = greatest(CASE WHEN r.worst IS NULL THEN sender_end END, r.ended),
            -- Version 1 stored starts that had not come.
            source_start = CASE WHEN i.source_start <= clock_timestamp() THEN i.source_start END,
            source_end = greatest(source_end, coalesce(r.ended, r.expiry, now())),
            resolved_by = CASE WHEN r.worst IS NULL THEN resolved_by ELSE r.id END
        FROM latest r WHERE i.ctid = r.place
    ), cut AS (
        UPDATE alerts SET window_until = least(window_until, now())
        WHERE id = ANY (ARRAY(SELECT unnest(held_by) FROM latest)) AND severity > 0
    ), announced AS (
        INSERT INTO alerts (id, key, raised_at, severity, status, name, subject, message, labels)
        SELECT id, key, now(), CASE told WHEN 4 THEN worst ELSE told END, 'resolved', name, subject, message, labels::jsonb
        FROM latest WHERE worst IS NOT NULL
        RETURNING id
    ), queued AS (
        INSERT INTO outbox (key, alert, severity, resolves, sink)
        SELECT a.key, a.id, a.told, true, s.sink
        FROM latest a, (SELECT unnest(p_sinks) AS sink, unnest(p_floors) AS floor, unnest(p_wanted) AS wanted) s
        WHERE a.worst IS NOT NULL AND a.told <= s.floor AND (s.wanted IS NULL OR substr(s.wanted, array_position(p_ids, a.id), 1) = 'y')
    )
    SELECT ARRAY(SELECT id FROM announced), ARRAY(SELECT id FROM asked WHERE is_outdated) INTO resolved, outdated;
END $$;

-- Resolves one alert that comes as JSON, with its own list of sinks.
CREATE FUNCTION resolve_own_alert_vX(p jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM jsonb_to_record(p) n (id uuid, key uuid, name text, subject text, message text, labels text,
                                       sinks text[], floors smallint[]),
        resolve_alerts_vX(ARRAY[n.id], ARRAY[n.key], '{NULL}', ARRAY[n.name], ARRAY[n.subject], ARRAY[n.message],
                          ARRAY[n.labels], n.sinks, n.floors, NULL, NULL);
END $$;
