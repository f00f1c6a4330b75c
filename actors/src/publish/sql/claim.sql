-- Whether a deployment waits for room that it could use now.
CREATE FUNCTION someone_waits_vX() RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT true FROM deployments d
            WHERE d.status = 'queued' AND (SELECT frozen IS NULL FROM apps WHERE id = d.app)
            ORDER BY d.created_at LIMIT 1) IS NOT NULL;
END $$;

-- Claims each app for a new deployment, or queues behind its holder. Losers give no row.
-- An app stands at most once in a call. A token means that the replica has room to build now.
CREATE FUNCTION claim_vX(
    p_ids uuid[], p_apps text[], p_slugs text[], p_default_slugs text[], p_revisions text[], p_params text[],
    p_bys text[], p_sequences bigint[], p_rollbacks uuid[], p_keys text[], p_fingerprints uuid[], p_tokens uuid[],
    p_may_queue uuid[], p_replica uuid, p_kind text, p_seconds float8
) RETURNS TABLE (id uuid, status text, slug text, fence bigint, created_at timestamptz, replaced uuid)
LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    v_apps text[];
    v_slugs text[];
    v_holders uuid[];
    v_may_start boolean := false;
BEGIN
    -- The claim. The conflict clause decides, on the locked row. The filters before it spare a
    -- certain loser the lock, and its neighbours a rollback on a unique index further down.
    WITH won AS (
        INSERT INTO apps AS a (id, slug, holder, sequence)
        SELECT r.app, coalesce(r.slug, known.slug, r.default_slug), r.id, r.sequence
        FROM unnest(p_ids, p_apps, p_slugs, p_default_slugs, p_sequences, p_bys, p_keys)
            r (id, app, slug, default_slug, sequence, by, key)
        LEFT JOIN LATERAL (SELECT slug, holder FROM apps WHERE id = r.app LIMIT 1) known ON true
        WHERE (known.holder IS NULL OR r.id = ANY (p_may_queue))
            AND coalesce(r.slug, known.slug, r.default_slug) IS NOT NULL
            AND (SELECT app FROM slugs WHERE slug = coalesce(r.slug, known.slug, r.default_slug) AND app <> r.app) IS NULL
            AND (r.key IS NULL
                 OR (SELECT deployment FROM idempotency_keys WHERE (app, by, key) = (r.app, r.by, r.key)) IS NULL)
        ORDER BY r.app COLLATE "C"
        ON CONFLICT (id) DO UPDATE
        SET holder = coalesce(a.holder, excluded.holder), sequence = greatest(a.sequence, excluded.sequence)
        WHERE (a.holder IS NULL OR excluded.holder = ANY (p_may_queue))
            AND a.frozen IS NULL
            AND (excluded.sequence < a.sequence) IS NOT TRUE
        RETURNING a.id, a.slug, a.holder
    )
    SELECT array_agg(id), array_agg(slug), array_agg(holder) INTO v_apps, v_slugs, v_holders FROM won;
    IF v_apps IS NULL THEN
        RETURN;
    END IF;

    IF array_remove(p_tokens, NULL) <> '{}' THEN
        v_may_start := NOT someone_waits_vX();
    END IF;

    -- A second statement, to see what was committed while the first waited for its locks.
    RETURN QUERY
    WITH winners AS (
        SELECT r.*, coalesce(r.slug, v_slugs[r.at]) AS wanted, clock_timestamp() AS accepted_at,
            CASE WHEN v_holders[r.at] <> r.id THEN 'next'
                 WHEN r.token IS NOT NULL AND v_may_start THEN 'building'
                 ELSE 'queued' END AS status
        FROM (SELECT *, array_position(v_apps, app) AS at
              FROM unnest(p_ids, p_apps, p_slugs, p_revisions, p_params, p_bys, p_sequences, p_rollbacks, p_keys,
                          p_fingerprints, p_tokens)
                  r (id, app, slug, revision, params, by, sequence, rollback_of, key, fingerprint, token)
              OFFSET 0) r
        WHERE r.at IS NOT NULL
    ), named AS (
        INSERT INTO slugs (slug, app) SELECT wanted, app FROM winners w
        WHERE (SELECT app FROM slugs WHERE slug = w.wanted) IS DISTINCT FROM w.app
    ), keyed AS (
        INSERT INTO idempotency_keys (app, by, key, fingerprint, deployment)
        SELECT app, by, key, fingerprint, id FROM winners WHERE key IS NOT NULL
    ), leased AS (
        INSERT INTO leases (id, token, replica, kind, expires_at)
        SELECT id, token, p_replica, p_kind, now() + make_interval(secs => p_seconds) FROM winners WHERE status = 'building'
    )
    INSERT INTO deployments AS d (id, app, slug, names_slug, status, revision, params, by, sequence, rollback_of,
                                  created_at, started_at, replica, fence)
    SELECT id, app, wanted, slug IS NOT NULL, status, revision, params::jsonb, by, sequence, rollback_of, accepted_at,
        CASE WHEN status = 'building' THEN accepted_at END,
        CASE WHEN status = 'building' THEN p_replica END,
        CASE WHEN status = 'building' THEN nextval('fences') END
    FROM winners
    RETURNING id, status, slug, fence, created_at,
        CASE WHEN status = 'next' THEN (SELECT o.id FROM deployments o WHERE o.app = d.app AND o.status = 'next') END;

    IF p_may_queue <> '{}' THEN
        PERFORM supersede_vX(p_may_queue);
    END IF;
END $$;

-- Ends the successors that these deployments replace.
CREATE FUNCTION supersede_vX(p_ids uuid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_old uuid[];
BEGIN
    WITH replaced AS (
        UPDATE deployments d SET replaced_by = newer.id
        FROM (SELECT id, status,
                  (SELECT o.id FROM deployments o WHERE o.app = n.app AND o.status = 'next' AND o.id <> n.id) AS older
              FROM deployments n WHERE id = ANY (p_ids) OFFSET 0) newer
        WHERE newer.status = 'next' AND d.id = newer.older
        RETURNING d.id
    )
    SELECT array_agg(id) INTO v_old FROM replaced;
    IF v_old IS NOT NULL THEN
        PERFORM close_vX(v_old, array_fill('superseded'::text, ARRAY[cardinality(v_old)]), NULL, NULL);
    END IF;
END $$;
