CREATE FUNCTION depart_vX(p_replica uuid, p_work_is_gone boolean) RETURNS void LANGUAGE sql AS $$
    DELETE FROM replicas WHERE id = p_replica;
    UPDATE leases SET replica = NULL WHERE replica = p_replica AND kind = 'remote';
    UPDATE leases SET expires_at = now() WHERE replica = p_replica AND p_work_is_gone;
$$;
