-- Finds the events that fit a filter, without reading those in between.
--
-- No one index serves every filter: an app can have ten events or ten million. So each step asks the index of each
-- filtered column for its next few entries, and follows the one that gets furthest with them.

-- The values of a column that fit the patterns. It descends the index once for each value. Null if there are more than p_most.
CREATE FUNCTION event_values_vX(p_column text, p_patterns text[], p_stems text[], p_most bigint) RETURNS text[]
STABLE LANGUAGE plpgsql AS $$
DECLARE
    v_count bigint;
    v_values text[];
BEGIN
    EXECUTE format($query$
        WITH RECURSIVE seen (value, pattern, stem) AS (
            SELECT stem COLLATE "C", pattern, stem COLLATE "C" FROM unnest($1, $2) p (pattern, stem)
            UNION ALL
            SELECT (SELECT %1$I FROM events WHERE %1$I > value AND %1$I < stem || '~' ORDER BY %1$I LIMIT 1), pattern, stem
            FROM seen WHERE value IS NOT NULL AND strpos(pattern, '%%') > 0
        )
        SELECT count(*), coalesce(array_agg(DISTINCT value) FILTER (WHERE value LIKE pattern), '{}')
        FROM (SELECT * FROM seen LIMIT $3) bounded $query$, p_column)
    INTO v_count, v_values USING p_patterns, p_stems, p_most;
    RETURN CASE WHEN v_count < p_most THEN v_values END;
END $$;

-- The p_most positions after p_from, or with a p_step of -1 before it, at which a column has one of the values.
CREATE FUNCTION nearest_events_vX(p_column text, p_values text[], p_from bigint, p_step int, p_most bigint) RETURNS bigint[]
STABLE LANGUAGE plpgsql AS $$
DECLARE
    v_direction text := CASE WHEN p_step > 0 THEN 'ASC' ELSE 'DESC' END;
    -- As a comparison of rows, so that only this column's index can give the order.
    v_scan text := format('SELECT position FROM events WHERE (%1$I, position) %2$s (value, $2) AND %1$I %3$s value '
        'ORDER BY %1$I %4$s, position %4$s', p_column, CASE WHEN p_step > 0 THEN '>' ELSE '<' END,
        CASE WHEN p_step > 0 THEN '<=' ELSE '>=' END, v_direction);
    v_found bigint[];
BEGIN
    -- Only the values whose first entries are nearest can have any of the nearest entries.
    EXECUTE format($query$
        SELECT ARRAY(
            SELECT e.position
            FROM (SELECT value FROM unnest($1) value, LATERAL (%1$s LIMIT 1) e ORDER BY e.position %2$s LIMIT $3) nearest,
                LATERAL (%1$s LIMIT $3) e
            ORDER BY e.position %2$s LIMIT $3) $query$, v_scan, v_direction)
    INTO v_found USING p_values, p_from, p_most;
    RETURN v_found;
END $$;

-- Up to p_rows positions after p_from and up to p_to, in that order, and how far the search got. It may stop short.
-- Null patterns fit all. Each stem is its pattern's literal start.
CREATE FUNCTION find_events_vX(
    p_from bigint, p_to bigint, p_rows bigint, p_by text, p_types text[], p_type_stems text[],
    p_apps text[], p_app_stems text[], p_among text[], p_among_stems text[], OUT positions bigint[], OUT reached bigint
) STABLE LANGUAGE plpgsql AS $$
DECLARE
    v_step int := CASE WHEN p_to < p_from THEN -1 ELSE 1 END;
    v_budget bigint := greatest(p_rows, 32);
    v_most bigint;
    v_far bigint;
    v_lows bigint[];
    v_highs bigint[];
    v_near bigint[];
    v_reach bigint;
    f record;
BEGIN
    IF num_nonnulls(p_by, p_types, p_apps, p_among) = 0 THEN
        reached := p_from + v_step * least(p_rows, abs(p_to - p_from));
        positions := ARRAY(SELECT generate_series(p_from + v_step, reached, v_step));
        RETURN;
    END IF;
    positions := '{}';
    reached := p_from;
    WHILE reached <> p_to AND cardinality(positions) < p_rows AND v_budget < 50000 LOOP
        -- To read a stretch of the feed costs about an eighth of a descent for each event.
        v_far := reached + v_step * least(8 * v_budget, abs(p_to - reached));
        v_lows := ARRAY[least(reached + v_step, v_far)];
        v_highs := ARRAY[greatest(reached + v_step, v_far)];
        -- The first step only reads, which is enough for a reader that keeps up and for a filter that fits many.
        FOR f IN
            SELECT * FROM (VALUES ('app', p_apps, p_app_stems), ('app', p_among, p_among_stems), ('by', NULL, NULL),
                ('type', p_types, p_type_stems)) filters (name, patterns, stems)
            WHERE reached <> p_from AND (patterns IS NOT NULL OR (name = 'by' AND p_by IS NOT NULL))
        LOOP
            EXIT WHEN v_far = p_to;
            -- Beyond the values of an ordinary tenant, listing them may not cost more than reading the stretch.
            v_most := greatest(least(8 * v_budget, 1200), v_budget / 2);
            v_near := (SELECT nearest_events_vX(f.name, given, reached, v_step, v_budget)
                FROM (SELECT CASE WHEN f.name = 'by' THEN ARRAY[p_by]
                                  ELSE event_values_vX(f.name, f.patterns, f.stems, v_most) END AS given OFFSET 0) v
                WHERE given IS NOT NULL);
            v_reach := CASE WHEN (v_near[v_budget] * v_step < p_to * v_step) THEN v_near[v_budget] ELSE p_to END;
            IF v_near IS NOT NULL AND v_reach * v_step > v_far * v_step THEN
                v_far := v_reach;
                v_lows := v_near;
                v_highs := v_near;
            END IF;
        END LOOP;
        positions := positions || ARRAY(
            SELECT e.position FROM unnest(v_lows, v_highs) r (low, high), LATERAL (
                -- `OFFSET 0` keeps the filter out of the scan, so that the scan goes by position.
                SELECT position, type, by, app FROM events WHERE position BETWEEN r.low AND r.high OFFSET 0) e
            WHERE e.position * v_step <= v_far * v_step AND (p_by IS NULL OR by = p_by) AND (p_types IS NULL OR type LIKE ANY (p_types))
                AND (p_apps IS NULL OR app LIKE ANY (p_apps)) AND (p_among IS NULL OR app LIKE ANY (p_among))
            ORDER BY e.position * v_step);
        reached := v_far;
        v_budget := v_budget * 3;
    END LOOP;
    IF cardinality(positions) > p_rows THEN
        positions := positions[:p_rows];
        reached := positions[p_rows];
    END IF;
END $$;
