CREATE FUNCTION token_json_vX(t tokens) RETURNS jsonb IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN to_jsonb(t) - 'hash' - 'parent' - 'limited_by';
END $$;

-- Whether a token reaches no further than a caller with these LIKE patterns and this tenant. Only a % matches a *.
CREATE FUNCTION is_within_vX(t tokens, p_apps text[], p_tenant text) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    IF p_tenant IS NOT NULL AND t.tenant IS DISTINCT FROM p_tenant THEN
        RETURN false;
    END IF;
    RETURN p_apps IS NULL OR (t.apps[1] LIKE ANY (p_apps) IS TRUE AND (SELECT bool_and(app LIKE ANY (p_apps)) FROM unnest(t.apps) app));
END $$;

-- The live tokens within the reach of a limited caller. It reads few others: p_stems holds each pattern's literal start.
CREATE FUNCTION tokens_within_vX(p_apps text[], p_stems text[], p_tenant text) RETURNS SETOF tokens STABLE LANGUAGE plpgsql AS $$
DECLARE
    v_ids uuid[];
BEGIN
    IF p_tenant IS NOT NULL THEN
        v_ids := ARRAY(SELECT id FROM tokens WHERE tenant = p_tenant);
    ELSE
        v_ids := ARRAY(
            SELECT DISTINCT id FROM (SELECT DISTINCT unnest(p_stems) AS stem) stems, LATERAL (
                SELECT id FROM tokens WHERE apps IS NOT NULL AND apps[1] COLLATE "C" >= stem AND apps[1] COLLATE "C" < stem || '~'
                    AND apps[1] LIKE ANY (p_apps) OFFSET 0) one_range);
    END IF;
    RETURN QUERY SELECT * FROM tokens t WHERE id = ANY (v_ids) AND (expires_at <= now()) IS NOT TRUE AND is_within_vX(t, p_apps, p_tenant);
END $$;

-- A maker with limits may have about p_most tokens, those that they have made included.
CREATE FUNCTION create_token_vX(
    p_id uuid, p_name text, p_hash text, p_role text, p_apps text[], p_slugs text[], p_tenant text, p_expires_at timestamptz,
    p_parent uuid, p_by text, p_is_limited boolean, p_most bigint
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    t tokens;
    v_limited_by text;
BEGIN
    -- With this lock, a revocation of the maker comes either before this token or finds it.
    SELECT limited_by INTO v_limited_by FROM tokens WHERE id = p_parent FOR KEY SHARE;
    IF NOT FOUND AND p_parent IS NOT NULL THEN
        RETURN '{"outcome": "maker_revoked"}';
    END IF;
    v_limited_by := coalesce(v_limited_by, CASE WHEN p_is_limited THEN coalesce(p_parent::text, p_by) END);
    IF (SELECT count(*) FROM tokens WHERE limited_by = v_limited_by AND (expires_at <= now()) IS NOT TRUE) >= p_most THEN
        RETURN '{"outcome": "too_many"}';
    END IF;
    DELETE FROM tokens WHERE name = p_name AND expires_at <= now();
    INSERT INTO tokens (id, name, hash, role, apps, slugs, tenant, parent, limited_by, created_by, expires_at)
    VALUES (p_id, p_name, p_hash, p_role, p_apps, p_slugs, p_tenant, p_parent, v_limited_by, p_by, p_expires_at)
    ON CONFLICT DO NOTHING RETURNING * INTO t;
    IF NOT FOUND THEN
        RETURN '{"outcome": "name_taken"}';
    END IF;
    PERFORM write_events_vX('token.created', p_by, NULL, ARRAY[token_json_vX(t)]);
    RETURN json_build_object('outcome', 'token', 'token', token_json_vX(t));
END $$;

CREATE FUNCTION list_tokens_vX(p_apps text[], p_stems text[], p_tenant text, p_after text, p_rows bigint) RETURNS SETOF jsonb
STABLE LANGUAGE plpgsql AS $$
BEGIN
    IF p_apps IS NULL AND p_tenant IS NULL THEN
        RETURN QUERY SELECT token_json_vX(t) FROM tokens t WHERE name > p_after AND (expires_at <= now()) IS NOT TRUE ORDER BY name LIMIT p_rows;
    ELSE
        RETURN QUERY SELECT token_json_vX(t) FROM tokens_within_vX(p_apps, p_stems, p_tenant) t
        WHERE name COLLATE "C" > p_after ORDER BY name COLLATE "C" LIMIT p_rows;
    END IF;
END $$;

-- Revokes a token, and those that were made with it. Each generation is a statement of its own, and so sees a token
-- that was being made while the one before waited for its lock.
CREATE FUNCTION revoke_token_vX(p_name text, p_apps text[], p_tenant text, p_by text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    v_token jsonb;
    v_revoked jsonb[];
BEGIN
    DELETE FROM tokens t WHERE name = p_name AND (expires_at <= now()) IS NOT TRUE AND is_within_vX(t, p_apps, p_tenant)
    RETURNING token_json_vX(t) INTO v_token;
    v_revoked := CASE WHEN FOUND THEN ARRAY[v_token] END;
    WHILE v_revoked IS NOT NULL LOOP
        PERFORM write_events_vX('token.revoked', p_by, NULL, v_revoked);
        WITH children AS (
            DELETE FROM tokens t WHERE parent = ANY (ARRAY(SELECT (token ->> 'id')::uuid FROM unnest(v_revoked) token))
            RETURNING token_json_vX(t) AS token
        )
        SELECT array_agg(token) INTO v_revoked FROM children;
    END LOOP;
    RETURN v_token;
END $$;

CREATE FUNCTION note_token_uses_vX(p_ids uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE tokens SET last_used_at = now()
    WHERE id = ANY (ARRAY(SELECT id FROM tokens WHERE id = ANY (p_ids) FOR NO KEY UPDATE SKIP LOCKED));
END $$;

CREATE FUNCTION prune_tokens_vX(p_after uuid) RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM tokens WHERE id = ANY (ARRAY(
        SELECT id FROM tokens WHERE expires_at < now() ORDER BY expires_at LIMIT 2000 FOR UPDATE SKIP LOCKED));
    RETURN CASE WHEN FOUND THEN p_after END;
END $$;
