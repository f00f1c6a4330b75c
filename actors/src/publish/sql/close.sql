-- Gives deployments their final state, passes each app to its successor and frees unused slugs.
-- The caller holds the apps' row locks and has removed the leases. Tells whether a successor moved up.
CREATE FUNCTION close_vX(p_ids uuid[], p_statuses text[], p_urls text[], p_errors text[]) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    v_successors uuid[];
    v_slugs text[];
BEGIN
    WITH ended AS (
        UPDATE deployments d
        SET finished_at = clock_timestamp(), (status, url, error) = (
            SELECT p_statuses[n], p_urls[n], p_errors[n] FROM (SELECT array_position(p_ids, d.id) AS n OFFSET 0) place)
        WHERE d.id = ANY (p_ids) AND d.finished_at IS NULL
        RETURNING d.id, d.app, d.slug, d.status = 'succeeded' AS succeeded
    ), placed AS MATERIALIZED (
        SELECT e.*, a.place, a.holder, a.slug AS old_slug
        FROM ended e, LATERAL (SELECT ctid AS place, holder, slug FROM apps WHERE id = e.app LIMIT 1) a
    ), freed AS (
        UPDATE apps a
        SET holder = (SELECT id FROM deployments WHERE app = a.id AND status = 'next'),
            slug = CASE WHEN e.succeeded THEN e.slug ELSE a.slug END,
            live = CASE WHEN e.succeeded THEN e.id ELSE a.live END,
            previous = CASE WHEN e.succeeded THEN a.live ELSE a.previous END
        FROM placed e WHERE a.ctid = e.place AND e.holder = e.id
        RETURNING a.holder
    )
    SELECT ARRAY(SELECT holder FROM freed WHERE holder IS NOT NULL),
        ARRAY(SELECT unnest(ARRAY[slug, old_slug]) FROM placed WHERE slug <> old_slug)
    INTO v_successors, v_slugs;

    IF v_successors <> '{}' THEN
        UPDATE deployments d
        SET status = 'queued', slug = CASE WHEN names_slug THEN slug ELSE (SELECT slug FROM apps WHERE id = d.app) END
        WHERE id = ANY (v_successors);
    END IF;
    IF v_slugs <> '{}' THEN
        DELETE FROM slugs s WHERE s.slug = ANY (v_slugs) AND (
            SELECT s.slug = a.slug
                OR s.slug = (SELECT slug FROM deployments WHERE id = a.holder)
                OR s.slug IN (SELECT slug FROM deployments WHERE app = a.id AND status = 'next')
            FROM apps a WHERE a.id = s.app) IS NOT TRUE;
    END IF;
    RETURN v_successors <> '{}';
END $$;
