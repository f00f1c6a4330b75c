CREATE FUNCTION apps_of_vX(p_ids uuid[]) RETURNS text[] STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(SELECT (SELECT app FROM deployments WHERE id = r.id) FROM unnest(p_ids) r (id));
END $$;

-- Ends builds whose lease is still the given one. Those in p_if_expired are ended on a dead
-- owner's behalf. p_alerts holds the alerts to record with each final state.
CREATE FUNCTION finish_vX(
    p_ids uuid[], p_tokens uuid[], p_statuses text[], p_urls text[], p_errors text[],
    p_if_expired uuid[], p_alerts jsonb, OUT ended uuid[], OUT app_ids text[], OUT promoted uuid[]
) LANGUAGE plpgsql AS $$
DECLARE
    v_ids uuid[];
BEGIN
    app_ids := apps_of_vX(p_ids);
    -- An app's row is always locked first.
    PERFORM FROM apps WHERE id = ANY (app_ids) ORDER BY id FOR UPDATE;
    IF p_if_expired <> '{}' THEN
        -- Version 1 leaves the lease of a waiting caller when it ends that deployment.
        DELETE FROM leases l WHERE id = ANY (p_if_expired) AND (SELECT finished_at IS NULL FROM deployments WHERE id = l.id) IS NOT TRUE;
    END IF;
    WITH released AS (
        DELETE FROM leases
        WHERE id = ANY (p_ids) AND token = p_tokens[array_position(p_ids, id)]
            AND (id <> ALL (p_if_expired) OR expires_at <= now())
        RETURNING id
    )
    SELECT ARRAY(SELECT id FROM released) INTO ended;
    v_ids := ARRAY(SELECT CASE WHEN id = ANY (ended) THEN id END FROM unnest(p_ids) id);
    promoted := close_vX(v_ids, p_statuses, p_urls, p_errors);
    IF p_alerts <> '[]' THEN
        PERFORM record_own_alerts_vX(p_alerts, ended);
    END IF;
END $$;
