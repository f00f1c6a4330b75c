-- Closes every window of a name and subject and announces it once, to the sinks that were told.
-- The notice's `start` is when the sender says that the trouble ended.
CREATE FUNCTION resolve_alert_vX(p jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    n record;
    v_before incidents;
BEGIN
    SELECT * INTO n FROM jsonb_to_record(p) r (id uuid, key uuid, start timestamptz, name text, subject text,
                                               message text, labels text, sinks text[], floors smallint[]);
    -- A resolve with nothing to close is noted too: its alert may have gone out without PostgreSQL.
    INSERT INTO incidents (key, resolved_at) VALUES (n.key, now()) ON CONFLICT DO NOTHING;
    SELECT * INTO v_before FROM incidents WHERE key = n.key FOR UPDATE;
    IF v_before.source_start > n.start THEN
        RETURN to_json('outdated'::text);
    END IF;
    UPDATE incidents SET worst = NULL, until = NULL, held_by = NULL, resolved_at = now(),
        source_end = greatest(source_end, coalesce(n.start, now())),
        resolved_by = CASE WHEN worst IS NULL THEN resolved_by ELSE n.id END
    WHERE key = n.key;
    IF v_before.worst IS NULL THEN
        RETURN to_json('not_firing'::text);
    END IF;
    UPDATE alerts SET window_until = least(window_until, now()) WHERE id = ANY (v_before.held_by) AND severity > 0;
    INSERT INTO alerts (id, key, raised_at, severity, status, name, subject, message, labels)
    VALUES (n.id, n.key, now(), v_before.worst, 'resolved', n.name, n.subject, n.message, n.labels::jsonb);
    INSERT INTO outbox (key, alert, severity, resolves, sink)
    SELECT n.key, n.id, v_before.worst, true, s.sink FROM unnest(n.sinks, n.floors) s (sink, floor)
    WHERE v_before.worst <= s.floor;
    RETURN to_json('resolved'::text);
END $$;
