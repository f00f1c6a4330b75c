-- The deployments that wait for room, and who gets a free place.
-- `coalesce(tenant, by) COLLATE "C"` and `status || ''` are the expressions of the index on each tenant's queue.

-- When the oldest was accepted that waits only for room. Null if none does.
CREATE FUNCTION waiting_since_vX() RETURNS timestamptz STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT created_at FROM deployments d
            WHERE d.status = 'queued' AND d.runner IS NULL AND (SELECT frozen IS NULL OR d.overrides_freeze FROM apps WHERE id = d.app)
            ORDER BY d.created_at LIMIT 1);
END $$;

CREATE FUNCTION queue_size_vX() RETURNS json LANGUAGE sql AS $$
    SELECT json_build_object('depth', (SELECT count(*) FROM deployments WHERE status = 'queued'),
        'oldest_seconds', greatest(date_part('epoch', now() - waiting_since_vX()), 0))
$$;

-- A deployment as a read shows it: with why it waits. It counts only its own tenant's, so it tells nothing of another.
CREATE FUNCTION shown_deployment_vX(d deployments) RETURNS json STABLE LANGUAGE plpgsql AS $$
DECLARE
    v_reason text;
    v_ahead int := (d.status = 'next')::int;
BEGIN
    IF d.status NOT IN ('next', 'queued') THEN
        RETURN deployment_json_vX(d);
    END IF;
    v_reason := CASE WHEN d.overrides_freeze IS NULL AND (SELECT frozen IS NOT NULL FROM apps WHERE id = d.app) THEN 'freeze'
        WHEN d.status = 'next' THEN 'holder' WHEN d.runner IS NULL THEN 'room' ELSE 'caller' END;
    IF v_reason = 'room' THEN
        -- As a comparison of rows, so that only the index on each tenant's queue can serve it.
        SELECT count(*) INTO v_ahead FROM (
            SELECT FROM deployments
            WHERE status || '' = 'queued' AND runner IS NULL AND coalesce(tenant, by) COLLATE "C" >= coalesce(d.tenant, d."by")
                AND (coalesce(tenant, by) COLLATE "C", created_at) < (coalesce(d.tenant, d."by"), d.created_at)
            ORDER BY coalesce(tenant, by) COLLATE "C" DESC, created_at DESC LIMIT 1000) older;
    END IF;
    RETURN deployment_json_vX(d)::jsonb || jsonb_build_object('waiting', jsonb_build_object('reason', v_reason, 'ahead', v_ahead));
END $$;

-- Locks and gives up to p_most deployments to start. Each place goes to the waiting tenant that has the fewest builds
-- running, and there to the oldest. Tenants that have equally many take turns, in the order of their names.
--
-- It steps through the index from one tenant to the next, and stops when it has enough that run nothing. So its cost
-- does not grow with the number that wait. It compares at most 256 busy ones, which are others each time.
CREATE FUNCTION choose_builds_vX(p_most bigint, p_per_tenant bigint) RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    v_first text COLLATE "C" := (SELECT tenant FROM last_served FOR UPDATE);
    v_running jsonb := (
        SELECT jsonb_object_agg(tenant, count) FROM (SELECT tenant, count(*) FROM leases WHERE tenant IS NOT NULL GROUP BY tenant) t);
    v_tenant text COLLATE "C" := v_first;
    v_has_wrapped boolean := false;
    v_is_done boolean := false;
    v_tenants text[] := '{}';
    v_counts bigint[] := '{}';
    v_after timestamptz[] := '{}';
    v_busy int := 0;
    v_count bigint;
    v_idle bigint;
    v_share bigint;
    v_ids uuid[] := '{}';
    v_found uuid[];
    v_latest timestamptz;
    v_served text;
BEGIN
    -- It goes round again when those that it found had less to start than there is room for.
    WHILE NOT v_is_done AND cardinality(v_ids) < p_most LOOP
        v_idle := 0;
        v_busy := v_busy % 256;
        WHILE v_idle < p_most - cardinality(v_ids) AND v_busy < 256 LOOP
            v_tenant := (SELECT coalesce(tenant, by) COLLATE "C" FROM deployments
                         WHERE status || '' = 'queued' AND runner IS NULL AND coalesce(tenant, by) COLLATE "C" > v_tenant ORDER BY 1 LIMIT 1);
            v_is_done := v_has_wrapped AND (v_tenant <= v_first) IS NOT TRUE;
            EXIT WHEN v_is_done;
            IF v_tenant IS NULL THEN
                v_tenant := '';
                v_has_wrapped := true;
                CONTINUE;
            END IF;
            v_count := coalesce((v_running ->> v_tenant)::bigint, 0);
            CONTINUE WHEN v_count >= p_per_tenant;
            v_tenants := v_tenants || v_tenant::text;
            v_counts := v_counts || v_count;
            v_idle := v_idle + (v_count = 0)::int;
            v_busy := v_busy + (v_count > 0)::int;
        END LOOP;

        -- Each round serves the tenants that have the fewest. A count of null means that a tenant can start no more.
        LOOP
            SELECT min(c), CASE WHEN count(c) = 1 THEN p_most - cardinality(v_ids) ELSE 1 END INTO v_count, v_share FROM unnest(v_counts) c;
            -- Busy tenants wait while there may be idle ones further on.
            EXIT WHEN v_count IS NULL OR cardinality(v_ids) = p_most OR (v_count > 0 AND NOT v_is_done AND v_busy < 256);
            FOR n IN 1 .. cardinality(v_tenants) LOOP
                CONTINUE WHEN v_counts[n] IS DISTINCT FROM v_count OR cardinality(v_ids) = p_most;
                SELECT array_agg(id), max(created_at) INTO v_found, v_latest FROM (
                    SELECT d.id, d.created_at FROM (
                        SELECT id, app, overrides_freeze, created_at FROM deployments
                        WHERE status || '' = 'queued' AND runner IS NULL AND coalesce(tenant, by) COLLATE "C" <= v_tenants[n]
                            AND (coalesce(tenant, by) COLLATE "C", created_at) > (v_tenants[n], coalesce(v_after[n], '-infinity'))
                        ORDER BY coalesce(tenant, by) COLLATE "C", created_at) d,
                        LATERAL (SELECT holder FROM apps WHERE id = d.app AND holder = d.id AND (frozen IS NULL OR d.overrides_freeze)
                                 FOR UPDATE SKIP LOCKED) a,
                        LATERAL (SELECT FROM deployments WHERE id = a.holder FOR NO KEY UPDATE SKIP LOCKED) free
                    LIMIT least(v_share, p_per_tenant - v_count)) oldest;
                v_ids := v_ids || v_found;
                v_after[n] := v_latest;
                v_counts[n] := v_count + cardinality(v_found);
                v_served := CASE WHEN v_found IS NULL THEN v_served ELSE v_tenants[n] END;
            END LOOP;
        END LOOP;
    END LOOP;
    UPDATE last_served SET tenant = v_served WHERE tenant <> v_served;
    RETURN v_ids;
END $$;
