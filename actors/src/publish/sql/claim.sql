-- Claims each app for a new deployment, or queues behind its holder. Losers give no row.
-- An app stands at most once in a call. A token means that the replica has room to build now, unless the
-- deployment has a length in p_leases: then the token is that of its caller, who runs it. p_overrides may pass a freeze.
-- Another app's slug, or a key that was used just now, fails the call on a unique index.
CREATE FUNCTION claim_vX(
    p_ids uuid[], p_apps text[], p_slugs text[], p_default_slugs text[], p_revisions text[], p_params text[],
    p_exact_params text[], p_bys text[], p_sequences bigint[], p_rollbacks uuid[], p_keys text[], p_fingerprints uuid[], p_tokens uuid[],
    p_tenants text[], p_users text[], p_leases text[], p_commands text[], p_overrides uuid[], p_may_queue uuid[],
    p_replica uuid, p_kind text, p_seconds float8
) RETURNS TABLE (at int, status text, slug text, fence bigint, created_at timestamptz, replaced uuid,
                 overrides_freeze boolean, created_app boolean)
LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    v_apps text[];
    v_slugs text[];
    v_holders uuid[];
    v_new boolean[];
    v_may_start boolean := false;
    v_fence bigint;
    v_in_freeze uuid[];
    v_passing uuid[];
    v_passed uuid[];
BEGIN
    -- One that overrides a freeze takes the place of a holder that the freeze holds back.
    IF p_overrides <> '{}' THEN
        PERFORM FROM apps WHERE id = ANY (p_apps) ORDER BY id FOR UPDATE;
        SELECT array_agg(r.id), array_agg(r.id) FILTER (WHERE held.id IS NOT NULL), array_agg(held.id) FILTER (WHERE held.id IS NOT NULL)
        INTO v_in_freeze, v_passing, v_passed
        FROM unnest(p_ids, p_apps) r (id, app) JOIN apps a ON a.id = r.app COLLATE "C"
        LEFT JOIN deployments held ON held.id = a.holder AND held.status = 'queued' AND held.overrides_freeze IS NULL
        WHERE r.id = ANY (p_overrides) AND a.frozen IS NOT NULL;
    END IF;

    -- The claim. The conflict clause decides, on the locked row. Rows are locked in the order of their ids, so that two
    -- calls cannot deadlock, and `OFFSET 0` keeps that order. `xmax` is 0 in a row that this statement inserted.
    WITH won AS (
        INSERT INTO apps AS a (id, slug, holder, sequence)
        SELECT app, slug, id, sequence FROM (
            SELECT r.id, r.app, r.sequence, coalesce(r.slug, r.default_slug) AS slug
            FROM (SELECT unnest(p_ids) AS id, unnest(p_apps) AS app, unnest(p_slugs) AS slug,
                unnest(p_default_slugs) AS default_slug, unnest(p_sequences) AS sequence, unnest(p_bys) AS by,
                unnest(p_keys) AS key) r
            WHERE r.key IS NULL OR (SELECT true FROM idempotency_keys WHERE (app, by, key) = (r.app, r.by, r.key)) IS NULL
            ORDER BY r.app COLLATE "C" OFFSET 0) asked
        ON CONFLICT (id) DO UPDATE
        SET holder = CASE WHEN a.holder IS NULL OR excluded.holder = ANY (v_passing) THEN excluded.holder ELSE a.holder END,
            sequence = greatest(a.sequence, excluded.sequence)
        WHERE (a.holder IS NULL OR excluded.holder = ANY (p_may_queue) OR excluded.holder = ANY (v_passing))
            AND (a.frozen IS NULL OR excluded.holder = ANY (p_overrides))
            AND (excluded.sequence < a.sequence) IS NOT TRUE
        RETURNING a.id, a.slug, a.holder, a.xmax = 0 AS is_new
    )
    SELECT array_agg(id), array_agg(slug), array_agg(holder), array_agg(is_new) INTO v_apps, v_slugs, v_holders, v_new FROM won;
    IF v_apps IS NULL THEN
        RETURN;
    END IF;

    -- What follows has a new snapshot, and so sees what was committed while the claim waited for its locks.
    IF array_remove(p_tokens, NULL) <> '{}' THEN
        v_may_start := waiting_since_vX() IS NULL;
    END IF;
    IF true = ANY (v_new) THEN
        INSERT INTO slugs SELECT slug, app FROM (SELECT unnest(v_slugs) AS slug, unnest(v_apps) AS app,
            unnest(v_new) AS is_new) w WHERE is_new;
    END IF;
    IF array_remove(p_slugs, NULL) <> '{}' THEN
        INSERT INTO slugs SELECT slug, app FROM (SELECT unnest(p_slugs) AS slug, unnest(p_apps) AS app) r
        WHERE slug <> v_slugs[array_position(v_apps, app)] AND (SELECT app FROM slugs WHERE slug = r.slug) IS DISTINCT FROM app;
    END IF;
    IF array_remove(p_keys, NULL) <> '{}' THEN
        INSERT INTO idempotency_keys (app, by, key, fingerprint, deployment)
        SELECT * FROM (SELECT unnest(p_apps) AS app, unnest(p_bys) AS by, unnest(p_keys) AS key,
            unnest(p_fingerprints) AS fingerprint, unnest(p_ids) AS id) r
        WHERE key IS NOT NULL AND app = ANY (v_apps);
    END IF;
    IF v_may_start THEN
        v_fence := advance_fences_vX();
        INSERT INTO leases (id, token, replica, kind, expires_at, tenant)
        SELECT id, token, p_replica, p_kind, now() + make_interval(secs => p_seconds), coalesce(tenant, by) FROM (SELECT
            unnest(p_ids) AS id, unnest(p_tokens) AS token, unnest(p_leases) AS lease, unnest(p_tenants) AS tenant,
            unnest(p_bys) AS by) r
        WHERE token IS NOT NULL AND lease IS NULL AND id = ANY (v_holders);
    END IF;
    IF p_leases IS NOT NULL THEN
        v_fence := advance_fences_vX();
        INSERT INTO leases (id, token, kind, expires_at)
        SELECT id, token, CASE WHEN id = ANY (v_holders) THEN 'build' ELSE 'waiter' END, now() + lease::interval
        FROM unnest(p_ids, p_apps, p_tokens, p_leases) r (id, app, token, lease) WHERE lease IS NOT NULL AND app = ANY (v_apps);
    END IF;

    -- `OFFSET 0` keeps the subquery from being inlined, so that `won` and `builds` are computed once for each row.
    RETURN QUERY
    WITH accepted AS (
        INSERT INTO deployments AS d (id, app, slug, names_slug, status, revision, params, exact_params, by, sequence, rollback_of,
                                      created_at, started_at, replica, fence, runner, lease, command, overrides_freeze, created_app,
                                      tenant, on_behalf_of)
        SELECT id, app, coalesce(slug, v_slugs[won]), slug IS NOT NULL,
            CASE WHEN v_holders[won] <> id THEN 'next' WHEN builds THEN 'building' ELSE 'queued' END,
            revision, params::jsonb, exact_params::jsonb, by, sequence, rollback_of, accepted_at,
            CASE WHEN builds THEN accepted_at END, CASE WHEN builds AND lease IS NULL THEN p_replica END,
            CASE WHEN builds THEN greatest(v_fence, nextval('fences')) END,
            CASE WHEN lease IS NOT NULL THEN 'caller' END, lease, command, nullif(id = ANY (v_in_freeze), false), v_new[won],
            tenant, on_behalf_of
        FROM (SELECT *, array_position(v_apps, app) AS won, clock_timestamp() AS accepted_at,
                  (v_may_start OR lease IS NOT NULL) AND token IS NOT NULL AND id = ANY (v_holders) AS builds
              FROM (SELECT unnest(p_ids) AS id, unnest(p_apps) AS app, unnest(p_slugs) AS slug,
                  unnest(p_revisions) AS revision, unnest(p_params) AS params, unnest(p_exact_params) AS exact_params,
                  unnest(p_bys) AS by, unnest(p_leases) AS lease, unnest(p_commands) AS command,
                  unnest(p_tenants) AS tenant, unnest(p_users) AS on_behalf_of,
                  unnest(p_sequences) AS sequence, unnest(p_rollbacks) AS rollback_of, unnest(p_tokens) AS token) r
              OFFSET 0) r
        WHERE won IS NOT NULL
        RETURNING d, id, app, status, slug, fence, created_at, by, overrides_freeze, created_app
    ), written AS (
        INSERT INTO new_events (types, bys, deployments)
        SELECT array_agg(type), array_agg(by), array_agg(d)
        FROM (SELECT 'deployment.accepted' AS type, by, d FROM accepted
              UNION ALL SELECT 'deployment.started', by, d FROM accepted WHERE status = 'building') e
    )
    SELECT array_position(p_ids, id), status, slug, fence, created_at,
        CASE WHEN status = 'next' THEN successor_vX(app, id) END, overrides_freeze IS TRUE, created_app
    FROM accepted;

    IF p_may_queue <> '{}' THEN
        PERFORM supersede_vX(p_may_queue);
    END IF;
    IF v_passed IS NOT NULL THEN
        PERFORM step_back_vX(passed) FROM unnest(v_passing, v_passed) r (id, passed) WHERE id = ANY (v_holders);
    END IF;
END $$;

CREATE FUNCTION successor_vX(p_app text, p_except uuid) RETURNS uuid STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT id FROM deployments WHERE app = p_app AND status = 'next' AND id <> p_except);
END $$;

-- Ends the successors that these deployments replace.
CREATE FUNCTION supersede_vX(p_ids uuid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_old uuid[];
BEGIN
    -- `OFFSET 0` makes the planner start from the newer deployments, and find each older one by its id.
    WITH replaced AS (
        UPDATE deployments d SET replaced_by = newer.id
        FROM (SELECT id, status, successor_vX(app, id) AS older FROM deployments WHERE id = ANY (p_ids) OFFSET 0) newer
        WHERE newer.status = 'next' AND d.id = newer.older
        RETURNING d.id
    )
    SELECT array_agg(id) INTO v_old FROM replaced;
    IF v_old IS NOT NULL THEN
        DELETE FROM leases WHERE id = ANY (v_old);
        PERFORM close_vX(v_old, array_fill('superseded'::text, ARRAY[cardinality(v_old)]), NULL, NULL);
    END IF;
END $$;

-- Makes a holder that was passed the successor again. If the app has one, that is the later of the two and replaces it.
CREATE FUNCTION step_back_vX(p_id uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE deployments SET replaced_by = successor_vX(app, id) WHERE id = p_id AND successor_vX(app, id) IS NOT NULL;
    IF FOUND THEN
        DELETE FROM leases WHERE id = p_id;
        PERFORM close_vX(ARRAY[p_id], '{superseded}', NULL, NULL);
    ELSE
        PERFORM set_status_vX(ARRAY[p_id], '{next}', NULL, NULL, NULL);
    END IF;
END $$;
