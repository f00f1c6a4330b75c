-- A deployment as callers see it.
CREATE FUNCTION deployment_json_vX(d deployments) RETURNS json IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    d.params := coalesce(d.exact_params, d.params);
    d.tenant := coalesce(d.tenant, d."by");
    RETURN to_json(d);
END $$;

-- Moves the fences up to the time in microseconds, and gives the least one to use. So they keep rising after a restore
-- or a failover has set the sequence back, and stay below 2^53, where JavaScript is exact, until the year 2255.
CREATE FUNCTION advance_fences_vX() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    -- A lag of up to 0.1 s is left alone. No failover is that quick, and other callers of nextval, who take no lock,
    -- cannot use up that many numbers between the reading and the setval.
    c_slack CONSTANT bigint := 100000;
    v_next bigint := nextval('fences');
    v_time bigint := extract(epoch FROM clock_timestamp()) * 1000000;
BEGIN
    IF v_time > v_next + c_slack THEN
        BEGIN
            -- Read again under a lock, or the later of two setvals could bring the earlier time.
            PERFORM pg_advisory_xact_lock(hashtextextended('soloist fences ' || current_schema(), 0));
            v_next := nextval('fences');
            v_time := extract(epoch FROM clock_timestamp()) * 1000000;
            IF v_time > v_next + c_slack THEN
                v_next := setval('fences', v_time);
            END IF;
            -- To roll this block back frees the lock now, so nobody waits for this commit. It does not undo a setval.
            RAISE SQLSTATE 'SF000';
        EXCEPTION WHEN SQLSTATE 'SF000' THEN
        END;
    END IF;
    RETURN v_next;
END $$;

-- The only statement that changes a deployment's status. It goes from next to queued to building, and from any of them
-- to a final state, which never changes. A call that starts builds does nothing else. Gives the deployments that it changed.
-- It writes their events too. p_by is for a change that is not the doing of the caller whom the deployment names.
CREATE FUNCTION set_status_vX(p_ids uuid[], p_statuses text[], p_urls text[], p_errors text[], p_replica uuid, p_by text DEFAULT NULL)
RETURNS TABLE (id uuid, app text, slug text, status text, rollback_of uuid, tenant text) LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    v_starts boolean := p_statuses[1] = 'building';
    v_fence bigint := CASE WHEN v_starts THEN advance_fences_vX() END;
BEGIN
    RETURN QUERY
    WITH changed AS (
        UPDATE deployments d SET (status, url, error, slug, replica, fence, started_at, finished_at) = (
            SELECT p_statuses[n], p_urls[n], p_errors[n],
                -- A successor that named no slug gets the one that its predecessor left.
                CASE WHEN p_statuses[n] = 'queued' AND NOT d.names_slug THEN (SELECT slug FROM apps WHERE id = d.app) ELSE d.slug END,
                coalesce(p_replica, d.replica),
                CASE WHEN v_starts THEN greatest(v_fence, nextval('fences')) ELSE d.fence END,
                CASE WHEN v_starts THEN clock_timestamp() ELSE d.started_at END,
                CASE WHEN p_statuses[n] NOT IN ('next', 'queued', 'building') THEN clock_timestamp() END
            -- `OFFSET 0` keeps the subquery from being inlined, so that the array is searched once for each row.
            FROM (SELECT array_position(p_ids, d.id) AS n OFFSET 0) place)
        WHERE d.id = ANY (p_ids) AND d.finished_at IS NULL AND (NOT v_starts OR d.started_at IS NULL)
        RETURNING d
    ), written AS (
        INSERT INTO new_events (types, bys, deployments)
        SELECT array_agg('deployment.' || CASE WHEN v_starts THEN 'started' ELSE (d).status END),
            array_agg(coalesce(p_by, CASE (d).status WHEN 'cancelled' THEN (d).cancelled_by
                WHEN 'superseded' THEN (SELECT by FROM deployments WHERE id = (changed.d).replaced_by) END, (d).by)),
            array_agg(d)
        -- Callers see next and queued as one state.
        FROM changed WHERE (d).status NOT IN ('next', 'queued') HAVING count(*) > 0
    )
    SELECT (d).id, (d).app, (d).slug, (d).status, (d).rollback_of, coalesce((d).tenant, (d).by) FROM changed;
END $$;

-- Gives deployments their final state, passes each app to its successor and frees unused slugs.
-- The caller holds the apps' row locks and has removed the leases. Gives the successors that moved up.
CREATE FUNCTION close_vX(p_ids uuid[], p_statuses text[], p_urls text[], p_errors text[], p_by text DEFAULT NULL)
RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    v_successors uuid[];
    v_slugs text[];
BEGIN
    -- `freed` finds each row by the `ctid` that `placed` has read, which spares a second descent of the index.
    -- The caller's lock keeps that address valid.
    WITH ended AS (
        SELECT id, app, slug, rollback_of, status = 'succeeded' AS succeeded FROM set_status_vX(p_ids, p_statuses, p_urls, p_errors, NULL, p_by)
    ), placed AS MATERIALIZED (
        SELECT e.*, a.place, a.holder, a.slug AS old_slug
        FROM ended e, LATERAL (SELECT ctid AS place, holder, slug FROM apps WHERE id = e.app LIMIT 1) a
    ), freed AS (
        UPDATE apps a
        -- This statement's snapshot still shows a successor that ends together with its holder as `next`.
        SET holder = (SELECT id FROM deployments WHERE app = a.id AND status = 'next' AND array_position(p_ids, id) IS NULL),
            slug = CASE WHEN e.succeeded THEN e.slug ELSE a.slug END,
            live = CASE WHEN e.succeeded THEN e.id ELSE a.live END,
            -- A return to the live release, as after a failed attempt, leaves the one before it in place.
            previous = CASE WHEN e.succeeded AND e.rollback_of IS DISTINCT FROM a.live THEN a.live ELSE a.previous END
        FROM placed e WHERE a.ctid = e.place AND e.holder = e.id
        RETURNING a.holder
    )
    SELECT ARRAY(SELECT holder FROM freed WHERE holder IS NOT NULL),
        ARRAY(SELECT unnest(ARRAY[slug, old_slug]) FROM placed WHERE slug <> old_slug)
    INTO v_successors, v_slugs;

    IF v_successors <> '{}' THEN
        PERFORM set_status_vX(v_successors, array_fill('queued'::text, ARRAY[cardinality(v_successors)]), NULL, NULL, NULL);
        PERFORM offer_turns_vX(v_successors);
    END IF;
    IF v_slugs <> '{}' THEN
        DELETE FROM slugs s WHERE s.slug = ANY (v_slugs) AND (
            SELECT s.slug = a.slug
                OR s.slug = (SELECT slug FROM deployments WHERE id = a.holder)
                OR s.slug IN (SELECT slug FROM deployments WHERE app = a.id AND status = 'next')
            FROM apps a WHERE a.id = s.app) IS NOT TRUE;
    END IF;
    RETURN v_successors;
END $$;
