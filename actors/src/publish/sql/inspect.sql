-- What stands in the way of each publish, in order, from one snapshot. It asks no more than it must.
CREATE FUNCTION inspect_apps_vX(p_apps text[], p_slugs text[], p_default_slugs text[], p_bys text[], p_keys text[], p_own uuid[])
RETURNS SETOF json STABLE LANGUAGE plpgsql AS $$
DECLARE
    a apps;
    k idempotency_keys;
    v_holder json;
    v_earlier json;
    v_expired uuid;
    v_slug text;
    v_taken boolean;
BEGIN
    FOR n IN 1 .. cardinality(p_apps) LOOP
        v_holder := NULL; v_earlier := NULL; v_expired := NULL; v_taken := false; k := NULL;
        SELECT * INTO a FROM apps WHERE id = p_apps[n];
        IF a.holder IS NOT NULL THEN
            SELECT deployment_json_vX(d) INTO v_holder FROM deployments d WHERE id = a.holder;
            SELECT token INTO v_expired FROM leases WHERE id = a.holder AND kind IN ('build', 'waiter') AND expires_at <= now();
        END IF;
        v_slug := coalesce(p_slugs[n], a.slug, p_default_slugs[n]);
        IF v_slug IS DISTINCT FROM a.slug THEN
            v_taken := EXISTS (SELECT FROM slugs WHERE slug = v_slug COLLATE "C" AND app <> p_apps[n]);
        END IF;
        IF p_keys[n] IS NOT NULL THEN
            SELECT * INTO k FROM idempotency_keys WHERE (app, by, key) = (p_apps[n], p_bys[n], p_keys[n]);
        END IF;
        IF coalesce(k.deployment, p_own[n]) IS NOT NULL THEN
            SELECT deployment_json_vX(d) INTO v_earlier FROM deployments d WHERE id = coalesce(k.deployment, p_own[n]);
        END IF;
        RETURN NEXT json_build_object('slug', a.slug, 'sequence', a.sequence, 'frozen', a.frozen, 'holder', v_holder,
            'expired', v_expired, 'slug_taken', v_taken, 'fingerprint', k.fingerprint, 'earlier', v_earlier);
    END LOOP;
END $$;
