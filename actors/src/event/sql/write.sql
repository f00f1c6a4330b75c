-- Writes an event for each of p_data. The caller holds the lock on what they are about, which gives them their order.
-- The statements about deployments write to new_events themselves, which spares them a call.
CREATE FUNCTION write_events_vX(p_type text, p_by text, p_app text, p_data jsonb[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO new_events (types, bys, app, data)
    SELECT array_fill(p_type, ARRAY[n]), array_fill(p_by, ARRAY[n]), p_app, p_data FROM cardinality(p_data) n WHERE n > 0;
END $$;

-- Moves committed events into the feed. Of two events of one app, the later was written after the earlier had committed.
-- So it has the higher id, and no snapshot sees it alone.
CREATE FUNCTION sequence_events_vX(OUT last bigint, OUT last_at timestamptz, OUT has_moved boolean) LANGUAGE plpgsql AS $$
DECLARE
    v_ids bigint[];
BEGIN
    has_moved := (SELECT id FROM new_events ORDER BY id LIMIT 1) IS NOT NULL;
    IF has_moved THEN
        PERFORM pg_advisory_xact_lock(hashtextextended('soloist events ' || current_schema(), 0));
        last := last_position_vX();
        -- A time from a clock that was set back since must not be passed on.
        last_at := least(event_time_vX(last), clock_timestamp());
        v_ids := ARRAY(
            SELECT id FROM (
                SELECT id, sum(cardinality(types)) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - cardinality(types) AS before
                FROM new_events ORDER BY id LIMIT 1000) oldest
            WHERE before < 5000);
        WITH moved AS (DELETE FROM new_events WHERE id = ANY (v_ids) RETURNING *)
        INSERT INTO events
        SELECT last + row_number() OVER (), at, type, by, coalesce(app, (deployment).app), deployment, data
        -- `OFFSET 0` keeps the rows in the order of the sort, through the unnesting and up to their numbering.
        FROM (SELECT at, unnest(types) AS type, unnest(bys) AS by, app, unnest(deployments) AS deployment, unnest(data) AS data
              FROM (SELECT greatest(last_at, max(at) OVER (ORDER BY id)) AS at, types, bys, app, deployments, data
                    FROM moved ORDER BY id OFFSET 0) sorted
              OFFSET 0) unnested;
        has_moved := FOUND;
    END IF;
    last := last_position_vX();
    last_at := event_time_vX(last);
END $$;

CREATE FUNCTION feed_size_vX() RETURNS json LANGUAGE sql AS $$
    SELECT json_build_object('events', last_position_vX(),
        'lag_seconds', greatest((SELECT date_part('epoch', now() - at) FROM new_events ORDER BY id LIMIT 1), 0))
$$;

-- Removes the oldest events, up to the first that is within the retention or still to be delivered.
CREATE FUNCTION prune_events_vX(p_after uuid, p_seconds float8) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    v_pruned bigint := (SELECT position FROM pruned_events FOR UPDATE SKIP LOCKED);
    v_last bigint := least(v_pruned + 5000, position_before_vX(now() - make_interval(secs => p_seconds)),
        (SELECT min(event) - 1 FROM outbox WHERE event IS NOT NULL));
BEGIN
    IF (v_last > v_pruned) IS NOT TRUE THEN
        RETURN NULL;
    END IF;
    UPDATE pruned_events SET position = v_last, at = event_time_vX(v_last);
    DELETE FROM events WHERE position > v_pruned AND position <= v_last;
    DELETE FROM sink_positions WHERE sink IN (SELECT sink FROM sink_positions WHERE position < v_last FOR UPDATE SKIP LOCKED);
    RETURN p_after;
END $$;
