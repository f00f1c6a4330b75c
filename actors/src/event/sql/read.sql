CREATE FUNCTION last_position_vX() RETURNS bigint STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce((SELECT max(position) FROM events), (SELECT position FROM pruned_events));
END $$;

-- Null if the feed has no such position.
CREATE FUNCTION event_time_vX(p_position bigint) RETURNS timestamptz STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce((SELECT at FROM events WHERE position = p_position), (SELECT at FROM pruned_events WHERE position = p_position));
END $$;

-- The position before the first event that is at or after p_time. A binary search spares every write an index of times.
CREATE FUNCTION position_before_vX(p_time timestamptz) RETURNS bigint STABLE LANGUAGE plpgsql AS $$
DECLARE
    v_low bigint := (SELECT position FROM pruned_events);
    v_high bigint := last_position_vX();
    v_middle bigint;
BEGIN
    WHILE v_low < v_high LOOP
        v_middle := (v_low + v_high + 1) / 2;
        IF (SELECT at < p_time FROM events WHERE position = v_middle) THEN
            v_low := v_middle;
        ELSE
            v_high := v_middle - 1;
        END IF;
    END LOOP;
    RETURN v_low;
END $$;

-- A page of events, from one snapshot. The last row is no event: it has the next cursor, and says in `ending` why the
-- page ends. A page is cut at about 2 MB, since a slow reader holds it in memory.
CREATE FUNCTION read_events_vX(
    p_cursor bigint, p_cursor_at timestamptz, p_is_newest_first boolean, p_since timestamptz, p_ago float8, p_rows bigint,
    p_by text, p_types text[], p_type_stems text[], p_apps text[], p_app_stems text[], p_among text[], p_among_stems text[]
) RETURNS TABLE ("position" bigint, at timestamptz, type text, caller text, app text, data json, ending text)
STABLE LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    v_pruned bigint := (SELECT position FROM pruned_events);
    v_last bigint := last_position_vX();
    v_since timestamptz := coalesce(p_since, now() - make_interval(secs => p_ago));
    v_before bigint := CASE WHEN v_since IS NULL THEN v_pruned ELSE position_before_vX(v_since) END;
    v_from bigint := coalesce(p_cursor, CASE WHEN p_is_newest_first THEN v_last + 1 ELSE v_before END);
    v_to bigint := CASE WHEN p_is_newest_first THEN least(v_before + 1, v_from) ELSE v_last END;
    v_positions bigint[];
    v_reached bigint;
    v_bytes bigint := 0;
BEGIN
    IF p_cursor IS NOT NULL AND event_time_vX(p_cursor) IS DISTINCT FROM p_cursor_at THEN
        ending := CASE WHEN p_cursor < v_pruned THEN 'pruned' ELSE 'unknown' END;
        RETURN NEXT;
        RETURN;
    END IF;
    SELECT * INTO v_positions, v_reached
    FROM find_events_vX(v_from, v_to, p_rows, p_by, p_types, p_type_stems, p_apps, p_app_stems, p_among, p_among_stems);
    FOR "position", at, type, caller, app, data IN
        SELECT e.position, e.at, e.type, e.by, e.app, coalesce(e.data::json, deployment_json_vX(e.deployment))
        FROM unnest(v_positions) wanted, LATERAL (SELECT * FROM events WHERE position = wanted LIMIT 1) e
    LOOP
        RETURN NEXT;
        v_bytes := v_bytes + pg_column_size(data);
        IF v_bytes > 2000000 THEN
            v_reached := "position";
            EXIT;
        END IF;
    END LOOP;
    -- A reader of the newest first that has found none has not left its start, which is past the end.
    "position" := CASE WHEN v_reached > v_last THEN v_pruned ELSE v_reached END;
    at := event_time_vX("position");
    data := NULL;
    ending := CASE WHEN v_reached = v_to THEN 'last' ELSE 'more' END;
    RETURN NEXT;
END $$;
