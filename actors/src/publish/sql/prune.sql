CREATE FUNCTION prune_deployments_vX(p_after uuid, p_seconds float8) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    v_cutoff timestamptz := now() - make_interval(secs => p_seconds);
    v_old uuid[] := ARRAY(
        SELECT id FROM (SELECT id, created_at FROM deployments WHERE id > p_after ORDER BY id LIMIT 500) step
        WHERE created_at < v_cutoff ORDER BY id);
BEGIN
    DELETE FROM deployments WHERE id = ANY (ARRAY(
        SELECT id FROM deployments d WHERE id = ANY (v_old) AND finished_at < v_cutoff
            AND (SELECT d.id IN (live, previous) FROM apps WHERE id = d.app) IS NOT TRUE
        FOR UPDATE SKIP LOCKED));
    RETURN v_old[cardinality(v_old)];
END $$;

CREATE FUNCTION prune_keys_vX(p_after uuid, p_seconds float8) RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
    -- DELETE has no LIMIT, and `ctid` is the shortest way to name rows whose key has three columns.
    DELETE FROM idempotency_keys WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM idempotency_keys WHERE created_at < now() - interval '24 hours' ORDER BY created_at LIMIT 2000
        FOR UPDATE SKIP LOCKED));
    RETURN CASE WHEN FOUND THEN p_after END;
END $$;
