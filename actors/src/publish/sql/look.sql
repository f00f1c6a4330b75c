-- What stands in the way of each publish, in order.
CREATE FUNCTION look_vX(p_apps text[], p_slugs text[], p_default_slugs text[], p_bys text[], p_keys text[], p_own uuid[])
RETURNS SETOF json STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT json_build_object(
        'slug', a.slug,
        'sequence', a.sequence,
        'frozen', a.frozen,
        'holder', (SELECT to_json(d) FROM deployments d WHERE d.id = a.holder),
        'dead', (SELECT token FROM leases WHERE id = a.holder AND kind = 'build' AND expires_at <= now()),
        'slug_taken', (SELECT app <> r.app FROM slugs WHERE slug = coalesce(r.slug, a.slug, r.default_slug)) IS TRUE,
        'fingerprint', k.fingerprint,
        'earlier', (SELECT to_json(d) FROM deployments d WHERE d.id = coalesce(k.deployment, r.own)))
    FROM unnest(p_apps, p_slugs, p_default_slugs, p_bys, p_keys, p_own) WITH ORDINALITY
        r (app, slug, default_slug, by, key, own, n)
    LEFT JOIN LATERAL (SELECT * FROM apps WHERE id = r.app LIMIT 1) a ON true
    LEFT JOIN LATERAL (SELECT * FROM idempotency_keys WHERE (app, by, key) = (r.app, r.by, r.key) LIMIT 1) k ON true
    ORDER BY r.n;
END $$;
