-- Ends a waiting deployment. Asks a running one to stop or, with p_force, takes its lease away.
-- Gives it, and the successor that it had, which p_with_successor ends first.
CREATE FUNCTION cancel_vX(p_id uuid, p_by text, p_user text, p_force boolean, p_with_successor boolean)
RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    v_status text;
    v_app text := (SELECT app FROM deployments WHERE id = p_id);
    v_successor uuid;
BEGIN
    PERFORM FROM apps WHERE id = v_app FOR UPDATE;
    v_successor := (SELECT successor_vX(v_app, p_id) FROM apps WHERE id = v_app AND holder = p_id);
    PERFORM cancel_vX(v_successor, p_by, p_user, false, false) WHERE p_with_successor AND v_successor IS NOT NULL;
    IF p_force THEN
        DELETE FROM leases WHERE id = p_id AND kind <> 'job';
    ELSE
        UPDATE leases SET cancel = true WHERE id = p_id AND kind <> 'job';
    END IF;
    UPDATE deployments SET cancelled_by = coalesce(cancelled_by, p_by),
        cancelled_on_behalf_of = CASE WHEN cancelled_by IS NULL THEN p_user ELSE cancelled_on_behalf_of END
    WHERE id = p_id AND finished_at IS NULL
    RETURNING status INTO v_status;
    IF v_status <> 'building' THEN
        DELETE FROM leases WHERE id = p_id;
        PERFORM close_vX(ARRAY[p_id], '{cancelled}', NULL, NULL);
    ELSIF v_status = 'building' AND p_force THEN
        PERFORM close_vX(ARRAY[p_id], '{cancelled}', NULL,
            ARRAY['Cancelled by force. The build may still be running; only its fence holds it back.'], p_by);
    END IF;
    RETURN (SELECT json_build_array(deployment_json_vX(d), v_successor) FROM deployments d WHERE id = p_id);
END $$;
