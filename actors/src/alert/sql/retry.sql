-- Those of p_sinks for which no later alert of this key was queued. None if there are too many of its name to tell.
CREATE FUNCTION sinks_told_nothing_since_vX(p_id uuid, p_key uuid, p_name text, p_held_by uuid[], p_sinks text[]) RETURNS text[]
STABLE LANGUAGE plpgsql AS $$
DECLARE
    v_count bigint;
    v_later uuid[];
BEGIN
    SELECT count(*), array_agg(id) FILTER (WHERE key = p_key) INTO v_count, v_later
    FROM (SELECT id, key FROM alerts WHERE name <= p_name AND (name, id) > (p_name, p_id) ORDER BY name, id LIMIT 2000) same_name;
    RETURN ARRAY(SELECT unnest(p_sinks) COLLATE "C" WHERE v_count < 2000
        -- An alert that fires now can have an earlier id, since ids are made before the commit.
        EXCEPT SELECT sink FROM deliveries WHERE alert = ANY (v_later || ARRAY(SELECT unnest(p_held_by)))
        EXCEPT SELECT sink FROM outbox WHERE key = p_key);
END $$;

-- Queues failed deliveries again: those of p_alert, or else the next thousand of one sink. Gives the counts, and the
-- alert after which to go on. Null if there is no such alert.
--
-- An alert goes only while its episode is unresolved, and a resolve only while its sink has had nothing since. For a whole sink, an
-- alert is also left out if a later one has taken its window.
CREATE FUNCTION retry_deliveries_vX(p_alert uuid, p_sinks text[], p_named_sink text, p_after uuid, p_by text) RETURNS json
LANGUAGE plpgsql AS $$
DECLARE
    a record;
    i incidents;
    v_ids uuid[] := ARRAY[p_alert];
    v_sinks text[];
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
    FOR a IN SELECT id, key, name, severity, raised_at, status = 'resolved' AS resolves FROM alerts WHERE id = ANY (v_ids) ORDER BY key, id LOOP
        -- With this lock, a resolve comes either before this and is seen, or after and is queued behind it.
        SELECT * INTO i FROM incidents WHERE key = a.key FOR UPDATE;
        v_sinks := CASE
            WHEN a.resolves AND i.worst IS NULL AND i.resolved_by = a.id THEN p_sinks
            WHEN a.resolves THEN sinks_told_nothing_since_vX(a.id, a.key, a.name, i.held_by, p_sinks)
            WHEN i.held_by[a.severity] = a.id THEN p_sinks
            WHEN i.worst IS NOT NULL AND (p_alert IS NOT NULL OR a.severity = 0) AND a.raised_at > coalesce(i.resolved_at, '-infinity') THEN p_sinks
            ELSE '{}' END;
        v_outdated := v_outdated + (
            SELECT count(*) FROM deliveries WHERE alert = a.id AND sink || '' = ANY (p_sinks) AND sink <> ALL (v_sinks) AND error IS NOT NULL);
        WITH failed AS (DELETE FROM deliveries WHERE alert = a.id AND sink || '' = ANY (v_sinks) AND error IS NOT NULL RETURNING sink)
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
