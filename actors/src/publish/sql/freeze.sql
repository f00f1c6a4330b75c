-- Freezes an app, which it creates if need be. Gives the app, and in `outcome` whether that was done. The same freeze
-- again changes nothing. Another takes the place of the present one only with p_replace.
CREATE FUNCTION freeze_vX(
    p_app text, p_slug text, p_spare_slug text, p_by text, p_user text, p_reason text, p_until timestamptz, p_seconds float8,
    p_replace boolean
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    v_until timestamptz := coalesce(p_until, now() + make_interval(secs => p_seconds));
    v_new jsonb := jsonb_build_object('by', p_by, 'on_behalf_of', p_user, 'reason', p_reason, 'at', now(), 'until', v_until);
    v_old jsonb;
    v_outcome text := 'frozen';
BEGIN
    IF v_until <= now() THEN
        RETURN json_build_object('outcome', 'past');
    END IF;
    INSERT INTO apps (id, slug)
    VALUES (p_app, CASE WHEN EXISTS (SELECT FROM slugs WHERE slug = p_slug) THEN p_spare_slug ELSE p_slug END) ON CONFLICT DO NOTHING;
    IF FOUND THEN
        INSERT INTO slugs SELECT slug, id FROM apps WHERE id = p_app;
    END IF;
    SELECT frozen INTO v_old FROM apps WHERE id = p_app FOR UPDATE;
    IF NOT FOUND THEN
        RAISE serialization_failure USING MESSAGE = 'the app was deleted meanwhile';
    ELSIF v_old IS NULL OR p_replace OR (v_old ->> 'until')::timestamptz <= now() THEN
        UPDATE apps SET frozen = v_new WHERE id = p_app;
        PERFORM write_app_event_vX('app.frozen', p_by, p_app);
        -- A caller who was about to take the app now waits, for as long as it keeps asking.
        UPDATE leases l SET expires_at = now() + d.lease::interval FROM apps a, deployments d
        WHERE a.id = p_app AND d.id = a.holder AND l.id = d.id AND l.kind = 'waiter' AND d.overrides_freeze IS NULL;
    -- With a length, a repeat after a lost reply ends a little later.
    ELSIF jsonb_strip_nulls(v_old - 'at' - 'until') <> jsonb_strip_nulls(v_new - 'at' - 'until') OR (
        (v_old ->> 'until')::timestamptz IS DISTINCT FROM v_until AND (
            (v_old ->> 'until')::timestamptz = (v_old ->> 'at')::timestamptz + make_interval(secs => p_seconds)
            AND (v_old ->> 'at')::timestamptz > now() - interval '1 minute') IS NOT TRUE)
    THEN
        v_outcome := 'another';
    END IF;
    RETURN json_build_object('outcome', v_outcome, 'app', (SELECT get_apps_vX(ARRAY[p_app])));
END $$;

CREATE FUNCTION unfreeze_vX(p_app text, p_by text) RETURNS SETOF json LANGUAGE plpgsql AS $$
DECLARE
    v_holder uuid;
BEGIN
    UPDATE apps SET frozen = NULL WHERE id = p_app AND frozen IS NOT NULL RETURNING holder INTO v_holder;
    IF FOUND THEN
        PERFORM write_app_event_vX('app.unfrozen', p_by, p_app);
        PERFORM offer_turns_vX(ARRAY[v_holder]);
    END IF;
    RETURN QUERY SELECT get_apps_vX(ARRAY[p_app]);
END $$;

-- Lifts the freezes whose end has come. Gives those apps, and the seconds until the next end.
CREATE FUNCTION lift_ended_freezes_vX() RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    v_ended text[] := ARRAY(
        SELECT id FROM apps WHERE frozen ->> 'until' IS NOT NULL AND (frozen ->> 'until')::timestamptz <= now()
        LIMIT 100 FOR UPDATE SKIP LOCKED);
    v_lifted json[] := ARRAY(SELECT unfreeze_vX(id, 'soloist') FROM unnest(v_ended) id);
BEGIN
    RETURN json_build_object('apps', v_lifted, 'seconds', (
        SELECT date_part('epoch', min((frozen ->> 'until')::timestamptz) - now()) FROM apps WHERE frozen ->> 'until' IS NOT NULL));
END $$;
