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
