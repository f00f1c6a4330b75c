-- Null unless the deployment is building and its owner is not heard from. `soloist run` renews at least every 5 s.
CREATE FUNCTION absence_vX(p_id uuid) RETURNS json STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT json_build_object('since', since, 'abandoned_at', CASE WHEN l.kind = 'build' THEN l.expires_at END)
        FROM leases l, deployments d, LATERAL (
            SELECT coalesce(l.expires_at - d.lease::interval, (SELECT seen_at FROM replicas WHERE id = l.replica)) AS since) heard
        WHERE l.id = p_id AND d.id = p_id AND d.status = 'building' AND CASE WHEN d.runner IS NULL
            THEN is_present_vX(since, now()) IS NOT TRUE ELSE now() - since > least(d.lease::interval / 2, interval '15 seconds') END);
END $$;

CREATE FUNCTION get_apps_vX(p_ids text[]) RETURNS SETOF json STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT json_build_object('app', a.id, 'slug', a.slug, 'frozen', a.frozen, 'sequence', a.sequence,
        'absence', CASE WHEN a.holder IS NOT NULL THEN absence_vX(a.holder) END,
        'live', (SELECT deployment_json_vX(d) FROM deployments d WHERE d.id = a.live),
        'running', (SELECT shown_deployment_vX(d) FROM deployments d WHERE d.id = a.holder),
        'queued', (SELECT shown_deployment_vX(d) FROM deployments d WHERE d.app = a.id AND d.status = 'next'))
    FROM apps a WHERE a.id = ANY (p_ids) ORDER BY a.id;
END $$;

-- Apps that fit a LIKE pattern, and whose id starts with p_search or whose slug equals it.
-- p_stems holds each pattern's literal start, so that each is one range of the index.
CREATE FUNCTION list_apps_vX(p_after text, p_search text, p_patterns text[], p_stems text[], p_rows bigint)
RETURNS SETOF json STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT get_apps_vX(ARRAY(
        SELECT found.id FROM unnest(p_patterns, p_stems) p (pattern, stem), LATERAL (
            SELECT id FROM apps
            WHERE id > p_after AND id >= p_search AND id < p_search || '~' AND id >= p.stem AND id < p.stem || '~'
                AND id LIKE p.pattern
            ORDER BY id LIMIT p_rows) found
        UNION SELECT app FROM slugs WHERE slug = lower(p_search) AND app > p_after AND app LIKE ANY (p_patterns)
        ORDER BY 1 LIMIT p_rows));
END $$;

-- Null when the app is unknown.
CREATE FUNCTION history_vX(p_app text, p_before timestamptz, p_rows bigint) RETURNS json STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT to_json(ARRAY(
        SELECT shown_deployment_vX(d) FROM deployments d WHERE d.app = p_app AND d.created_at < coalesce(p_before, 'infinity')
        ORDER BY d.created_at DESC LIMIT p_rows)) FROM apps WHERE id = p_app);
END $$;

-- What a rollback can return to, and what its idempotency key has made already. No row when the app is unknown.
CREATE FUNCTION rollback_choices_vX(p_app text, p_to uuid, p_revision text, p_by text, p_key text) RETURNS SETOF json
STABLE LANGUAGE plpgsql AS $$
DECLARE
    v_named uuid[] := ARRAY(SELECT id FROM deployments WHERE id = p_to AND app = p_app AND status = 'succeeded');
BEGIN
    IF v_named = '{}' AND p_revision IS NOT NULL THEN
        v_named := ARRAY(SELECT id FROM (
            SELECT DISTINCT ON (params) id, created_at FROM deployments
            WHERE app = p_app AND revision = p_revision AND status = 'succeeded' ORDER BY params, created_at DESC) latest
            ORDER BY created_at DESC LIMIT 2);
    END IF;
    RETURN QUERY
    SELECT json_build_object(
        'named', ARRAY(SELECT deployment_json_vX(d) FROM deployments d WHERE id = ANY (v_named) ORDER BY created_at DESC),
        'live', (SELECT deployment_json_vX(d) FROM deployments d WHERE d.id = a.live),
        'previous', (SELECT deployment_json_vX(d) FROM deployments d WHERE d.id = a.previous),
        -- By their starts, since an admin's publish can pass one that was accepted before it.
        'attempt', (SELECT deployment_json_vX(d) FROM (
            SELECT d FROM deployments d WHERE d.app = a.id AND started_at IS NOT NULL ORDER BY created_at DESC LIMIT 20) recent
            ORDER BY (d).started_at DESC LIMIT 1),
        'earlier', (SELECT deployment_json_vX(d) FROM deployments d WHERE d.id = k.deployment), 'fingerprint', k.fingerprint)
    FROM apps a LEFT JOIN idempotency_keys k ON (k.app, k.by, k.key) = (p_app, p_by, p_key) WHERE a.id = p_app;
END $$;

CREATE FUNCTION write_app_event_vX(p_type text, p_by text, p_app text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM write_events_vX(p_type, p_by, p_app, ARRAY(SELECT get_apps_vX(ARRAY[p_app])::jsonb));
END $$;

CREATE FUNCTION reset_sequence_vX(p_app text, p_sequence bigint, p_by text) RETURNS SETOF json LANGUAGE plpgsql AS $$
BEGIN
    UPDATE apps SET sequence = p_sequence WHERE id = p_app;
    PERFORM write_app_event_vX('app.sequence_reset', p_by, p_app) WHERE FOUND;
    RETURN QUERY SELECT get_apps_vX(ARRAY[p_app]);
END $$;

-- Gives the app as it was. One that is held or frozen stays.
CREATE FUNCTION delete_app_vX(p_app text, p_by text) RETURNS SETOF json LANGUAGE plpgsql AS $$
DECLARE
    a apps;
BEGIN
    SELECT * INTO a FROM apps WHERE id = p_app FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT get_apps_vX(ARRAY[p_app]);
    IF a.holder IS NULL AND a.frozen IS NULL THEN
        PERFORM write_app_event_vX('app.deleted', p_by, p_app);
        DELETE FROM apps WHERE id = p_app;
        DELETE FROM slugs WHERE slug = a.slug;
        DELETE FROM idempotency_keys WHERE app = p_app;
        DELETE FROM deployments WHERE app = p_app;
    END IF;
END $$;
