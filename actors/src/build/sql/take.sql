-- A remote build is never given up for dead: its orchestrator knows how it ended.
CREATE FUNCTION orphans_vX(p_replica uuid) RETURNS SETOF uuid STABLE LANGUAGE plpgsql AS $$
DECLARE
    v_present uuid[] := p_replica || ARRAY(SELECT id FROM replicas WHERE is_present_vX(seen_at, now()));
BEGIN
    RETURN QUERY SELECT id FROM leases
    WHERE kind = 'remote' AND (expires_at <= now() OR replica IS NULL OR replica <> ALL (v_present));
END $$;

CREATE FUNCTION pending_work_vX(p_replica uuid, p_ends_waiters boolean) RETURNS json STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN json_build_object(
        'waiting', waiting_since_vX() IS NOT NULL,
        'orphans', EXISTS (SELECT FROM orphans_vX(p_replica)),
        'cancels', ARRAY(SELECT id FROM leases WHERE cancel AND replica = p_replica),
        'expired', ARRAY(
            SELECT json_build_object('id', id, 'token', token, 'is_callers', replica IS NULL, 'has_started', kind = 'build')
            FROM leases WHERE expires_at <= now() AND (kind = 'build' OR (kind = 'waiter' AND p_ends_waiters)) LIMIT 1000));
END $$;

CREATE FUNCTION grants_vX(p_ids uuid[]) RETURNS SETOF json STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT json_build_object('deployment', deployment_json_vX(d), 'seconds', extract(epoch FROM now() - d.started_at))
    FROM deployments d WHERE d.id = ANY (p_ids) ORDER BY d.created_at;
END $$;

-- Starts up to p_most waiting deployments. No tenant gets to have more than p_per_tenant running.
CREATE FUNCTION start_builds_vX(p_replica uuid, p_token uuid, p_kind text, p_seconds float8, p_most bigint, p_per_tenant bigint)
RETURNS SETOF json LANGUAGE plpgsql AS $$
DECLARE
    v_ids uuid[] := choose_builds_vX(p_most, p_per_tenant);
BEGIN
    IF v_ids = '{}' THEN
        RETURN;
    END IF;
    WITH started AS (
        SELECT id, tenant FROM set_status_vX(v_ids, array_fill('building'::text, ARRAY[cardinality(v_ids)]), NULL, NULL, p_replica)
    ), leased AS (
        INSERT INTO leases (id, token, replica, kind, expires_at, tenant)
        SELECT id, p_token, p_replica, p_kind, now() + make_interval(secs => p_seconds), tenant FROM started
    )
    SELECT ARRAY(SELECT id FROM started) INTO v_ids;
    RETURN QUERY SELECT * FROM grants_vX(v_ids);
END $$;

-- Takes over remote builds whose replica is gone.
CREATE FUNCTION adopt_builds_vX(p_replica uuid, p_token uuid, p_kind text, p_seconds float8, p_most bigint)
RETURNS SETOF json LANGUAGE plpgsql AS $$
DECLARE
    v_ids uuid[] := ARRAY(
        SELECT o.id FROM orphans_vX(p_replica) o (id),
            LATERAL (SELECT id FROM leases WHERE id = o.id FOR UPDATE SKIP LOCKED) l,
            LATERAL (SELECT FROM deployments WHERE id = l.id FOR NO KEY UPDATE SKIP LOCKED) d
        LIMIT p_most);
BEGIN
    -- Read again, now that they are locked: a rival may have been first.
    v_ids := ARRAY(SELECT id FROM orphans_vX(p_replica) id WHERE id = ANY (v_ids));
    UPDATE leases SET token = p_token, replica = p_replica, kind = p_kind,
        expires_at = now() + make_interval(secs => p_seconds)
    WHERE id = ANY (v_ids);
    UPDATE deployments SET replica = p_replica WHERE id = ANY (v_ids);
    RETURN QUERY SELECT * FROM grants_vX(v_ids);
END $$;

-- What calls whose replies were lost have granted.
CREATE FUNCTION granted_to_vX(p_tokens uuid[]) RETURNS SETOF json LANGUAGE sql AS $$
    SELECT json_build_object('token', token, 'grant', grants_vX(ARRAY[id]))
    FROM leases WHERE token = ANY (p_tokens) AND expires_at > now()
$$;
