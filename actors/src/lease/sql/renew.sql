-- For each lease, in order: true if renewed, false if it was locked just now, null if it is lost.
CREATE FUNCTION renew_leases_vX(p_ids uuid[], p_tokens uuid[], p_seconds float8[], OUT renewed boolean[])
LANGUAGE plpgsql AS $$
DECLARE
    v_until timestamptz[] := ARRAY(SELECT now() + make_interval(secs => s) FROM unnest(p_seconds) s);
BEGIN
    -- An UPDATE cannot skip locked rows, so a subquery locks the free ones and passes on their ctid.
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
