-- Queues failed deliveries again: those of p_alert, or else the next thousand of one sink. Gives the counts, and the
-- alert after which to go on. Null if there is no such alert.
--
-- An alert goes only while its episode is unresolved, and a resolve only while nothing has fired since. For a whole sink, an
-- alert is also left out if a later one has taken its window.
CREATE FUNCTION retry_deliveries_vX(p_alert uuid, p_sinks text[], p_named_sink text, p_after uuid, p_by text) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    a record;
    i incidents;
    v_ids uuid[] := ARRAY[p_alert];
    v_count bigint;
    v_retried bigint := 0;
    v_outdated bigint := 0;
BEGIN
    IF p_alert IS NULL THEN
        v_ids := ARRAY(SELECT alert FROM deliveries WHERE sink = p_sinks[1] AND alert > p_after AND error IS NOT NULL
                       ORDER BY sink, alert LIMIT 1000);
    ELSIF NOT EXISTS (SELECT FROM alerts WHERE id = p_alert) THEN
        RETURN NULL;
    END IF;
    FOR a IN SELECT id, key, severity, raised_at, status = 'resolved' AS resolves FROM alerts WHERE id = ANY (v_ids) ORDER BY key, id LOOP
        -- With this lock, a resolve comes either before this and is seen, or after and is queued behind it.
        SELECT * INTO i FROM incidents WHERE key = a.key FOR UPDATE;
        IF (CASE WHEN a.resolves THEN i.worst IS NULL AND i.resolved_by = a.id
                 ELSE i.held_by[a.severity] = a.id OR (i.worst IS NOT NULL AND (p_alert IS NOT NULL OR a.severity = 0)
                     AND a.raised_at > coalesce(i.resolved_at, '-infinity')) END) IS NOT TRUE
        THEN
            v_outdated := v_outdated + (SELECT count(*) FROM deliveries WHERE alert = a.id AND sink || '' = ANY (p_sinks) AND error IS NOT NULL);
            CONTINUE;
        END IF;
        WITH failed AS (DELETE FROM deliveries WHERE alert = a.id AND sink || '' = ANY (p_sinks) AND error IS NOT NULL RETURNING sink)
        INSERT INTO outbox (key, alert, severity, resolves, sink, retried_at) SELECT a.key, a.id, a.severity, a.resolves, sink, now() FROM failed;
        GET DIAGNOSTICS v_count = ROW_COUNT;
        v_retried := v_retried + v_count;
        -- It lost its window when it reached nobody.
        IF v_count > 0 AND a.severity > 0 AND i.held_by[a.severity] = a.id AND i.until[a.severity] IS NULL AND i.lasts IS NOT NULL THEN
            UPDATE incidents SET until[a.severity] = now() + lasts WHERE key = a.key;
            UPDATE alerts SET window_until = now() + i.lasts WHERE id = a.id;
        END IF;
    END LOOP;
    IF v_retried > 0 THEN
        PERFORM write_events_vX('retry.requested', p_by, NULL,
            ARRAY[jsonb_build_object('alert', p_alert, 'sink', p_named_sink, 'retried', v_retried, 'outdated', v_outdated)]);
    END IF;
    RETURN json_build_object('retried', v_retried, 'outdated', v_outdated, 'after', v_ids[1000]);
END $$;
