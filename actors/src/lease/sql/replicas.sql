-- A replica shows itself every 2 s, and counts as absent after missing three.
CREATE FUNCTION is_present_vX(p_seen timestamptz, p_now timestamptz) RETURNS boolean IMMUTABLE LANGUAGE sql AS $$
    SELECT p_now - p_seen < interval '6 seconds'
$$;

CREATE FUNCTION list_replicas_vX() RETURNS SETOF jsonb LANGUAGE sql AS $$
    SELECT to_jsonb(r) || jsonb_build_object(
        'present', is_present_vX(r.seen_at, now()),
        'leases', (SELECT count(*) FROM leases WHERE replica = r.id))
    FROM replicas r WHERE r.seen_at > now() - interval '10 minutes' ORDER BY r.id DESC LIMIT 1000
$$;

-- Notes that the replica is there, without waiting for a lock on its row.
CREATE FUNCTION show_presence_vX(
    p_replica uuid, p_name text, p_version text, p_functions text, p_draining boolean,
    OUT clock timestamptz, OUT has_peers boolean
) LANGUAGE plpgsql AS $$
BEGIN
    clock := now();
    UPDATE replicas SET seen_at = now(), draining = p_draining
    WHERE id = (SELECT id FROM replicas WHERE id = p_replica FOR NO KEY UPDATE SKIP LOCKED);
    IF NOT FOUND AND NOT EXISTS (SELECT FROM replicas WHERE id = p_replica) THEN
        INSERT INTO replicas (id, name, version, functions, draining)
        VALUES (p_replica, p_name, p_version, p_functions, p_draining) ON CONFLICT DO NOTHING;
    END IF;
    has_peers := EXISTS (SELECT FROM replicas WHERE id <> p_replica AND is_present_vX(seen_at, now()));
END $$;

CREATE FUNCTION remove_replica_vX(p_replica uuid, p_work_is_gone boolean) RETURNS void LANGUAGE sql AS $$
    DELETE FROM replicas WHERE id = p_replica;
    UPDATE leases SET replica = NULL WHERE replica = p_replica AND kind = 'remote';
    UPDATE leases SET expires_at = now() WHERE replica = p_replica AND p_work_is_gone;
$$;

CREATE FUNCTION prune_replicas_vX() RETURNS void LANGUAGE sql AS $$
    DELETE FROM replicas WHERE id = ANY (ARRAY(
        SELECT id FROM replicas WHERE seen_at < now() - interval '1 day' FOR UPDATE SKIP LOCKED))
$$;
