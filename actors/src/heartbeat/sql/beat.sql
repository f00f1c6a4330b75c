-- For each lease, in order: true if renewed, false if it was locked just now, null if it is lost.
CREATE FUNCTION beat_vX(
    p_replica uuid, p_name text, p_version text, p_functions text, p_draining boolean,
    p_ids uuid[], p_tokens uuid[], p_seconds float8[],
    OUT clock timestamptz, OUT has_peers boolean, OUT renewed boolean[]
) LANGUAGE plpgsql AS $$
DECLARE
    v_until timestamptz[] := ARRAY(SELECT now() + make_interval(secs => s) FROM unnest(p_seconds) s);
BEGIN
    clock := now();
    UPDATE replicas SET seen_at = now(), draining = p_draining
    WHERE id = (SELECT id FROM replicas WHERE id = p_replica FOR NO KEY UPDATE SKIP LOCKED);
    IF NOT FOUND AND NOT EXISTS (SELECT FROM replicas WHERE id = p_replica) THEN
        INSERT INTO replicas (id, name, version, functions, draining)
        VALUES (p_replica, p_name, p_version, p_functions, p_draining) ON CONFLICT DO NOTHING;
    END IF;
    has_peers := EXISTS (SELECT FROM replicas WHERE id <> p_replica AND is_present_vX(seen_at, now()));

    UPDATE leases l SET expires_at = asked.until
    FROM unnest(p_ids, p_tokens, v_until) asked (id, token, until),
        LATERAL (SELECT ctid AS place FROM leases
                 WHERE id = asked.id AND token = asked.token AND expires_at > now()
                 FOR NO KEY UPDATE SKIP LOCKED) free
    WHERE l.ctid = free.place;

    renewed := ARRAY(
        SELECT (SELECT expires_at >= asked.until FROM leases
                WHERE id = asked.id AND token = asked.token AND expires_at > now())
        FROM unnest(p_ids, p_tokens, v_until) asked (id, token, until));
END $$;
