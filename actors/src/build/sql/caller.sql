-- Gives callers whose turn has come a short time to start. So one that has died holds the app no longer than that.
CREATE FUNCTION offer_turns_vX(p_ids uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE leases SET expires_at = least(expires_at, now() + interval '3 seconds')
    WHERE id = ANY (p_ids) AND kind = 'waiter' AND is_turn_vX(id);
END $$;

CREATE FUNCTION is_turn_vX(p_id uuid) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM deployments d, apps a
                   WHERE d.id = p_id AND d.status = 'queued' AND a.id = d.app AND (a.frozen IS NULL OR d.overrides_freeze));
END $$;

-- Does one thing under a caller's lease, and tells how that lease stands. Null if its caller does not run the deployment.
-- - `start` starts the build if its turn has come. Like `renew`, it renews the lease.
-- - `cancel` notes that p_by cancels it.
-- - `read` changes nothing.
CREATE FUNCTION use_lease_vX(p_id uuid, p_token uuid, p_action text, p_by text) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    d deployments;
    l leases;
BEGIN
    IF p_action IN ('start', 'cancel') THEN
        PERFORM FROM apps WHERE id = (SELECT app FROM deployments WHERE id = p_id) FOR UPDATE;
    END IF;
    IF p_action IN ('start', 'renew') THEN
        -- Nothing has run under a waiter's lease, so it may go on after its end. But only a start keeps a turn.
        UPDATE leases SET expires_at = now() + (SELECT lease::interval FROM deployments WHERE id = p_id),
            kind = CASE WHEN is_turn_vX(p_id) THEN 'build' ELSE kind END
        WHERE id = p_id AND token = p_token AND replica IS NULL
            AND CASE kind WHEN 'build' THEN expires_at > now() WHEN 'waiter' THEN p_action = 'start' END
        RETURNING * INTO l;
        IF p_action = 'start' AND l.kind = 'build' THEN
            PERFORM set_status_vX(ARRAY[p_id], '{building}', NULL, NULL, NULL);
        END IF;
    ELSE
        SELECT * INTO l FROM leases WHERE id = p_id AND token = p_token;
        IF p_action = 'cancel' AND FOUND THEN
            UPDATE deployments SET cancelled_by = coalesce(cancelled_by, p_by) WHERE id = p_id AND finished_at IS NULL;
        END IF;
    END IF;
    SELECT * INTO d FROM deployments WHERE id = p_id AND runner = 'caller';
    RETURN CASE WHEN FOUND THEN json_build_object(
        'deployment', deployment_json_vX(d), 'is_held', l.id IS NOT NULL AND d.finished_at IS NULL,
        'is_turn', d.status = 'queued' AND is_turn_vX(p_id), 'seconds', date_part('epoch', now() - d.started_at),
        'log', (SELECT log_position_vX(p_id))) END;
END $$;
