-- Ends a waiting deployment. Asks a running one to stop or, with p_force, takes its lease away.
CREATE FUNCTION cancel_vX(p_id uuid, p_by text, p_force boolean) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    v_status text;
BEGIN
    PERFORM FROM apps WHERE id = (SELECT app FROM deployments WHERE id = p_id) FOR UPDATE;
    IF p_force THEN
        DELETE FROM leases WHERE id = p_id AND kind <> 'job';
    ELSE
        UPDATE leases SET cancel = true WHERE id = p_id AND kind <> 'job';
    END IF;
    UPDATE deployments SET cancelled_by = coalesce(cancelled_by, p_by) WHERE id = p_id AND finished_at IS NULL
    RETURNING status INTO v_status;
    IF v_status <> 'building' THEN
        PERFORM close_vX(ARRAY[p_id], '{cancelled}', NULL, NULL);
    ELSIF v_status = 'building' AND p_force THEN
        PERFORM close_vX(ARRAY[p_id], '{cancelled}', NULL,
            ARRAY['Cancelled by force. The build may still be running; only its fence holds it back.'], p_by);
    END IF;
    RETURN (SELECT deployment_json_vX(d) FROM deployments d WHERE id = p_id);
END $$;
