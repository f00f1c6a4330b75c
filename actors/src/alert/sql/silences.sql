CREATE FUNCTION silence_json_vX(s silences) RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (to_jsonb(s) - 'selector') || s.selector || jsonb_build_object('state',
        CASE WHEN s.ends_at <= clock_timestamp() THEN 'expired' WHEN s.starts_at > clock_timestamp() THEN 'pending' ELSE 'active' END);
END $$;

-- The version and the silences that have not ended. Null if p_known is that version.
CREATE FUNCTION load_silences_vX(p_known uuid) RETURNS json STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT json_build_array(version, ARRAY(SELECT silence_json_vX(s) FROM silences s WHERE ends_at > now()))
            FROM silences_version WHERE version <> p_known);
END $$;

-- Has what the silence holds back looked at again, and writes the event. The caller has locked the silence, so every alert
-- that was being recorded under it has committed.
CREATE FUNCTION silence_changed_vX(s silences, p_type text, p_by text) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    UPDATE withheld SET until = least(until, now()) WHERE silence = s.id;
    PERFORM write_events_vX(p_type, p_by, NULL, ARRAY[silence_json_vX(s)]);
    RETURN silence_json_vX(s);
END $$;

CREATE FUNCTION put_silence_vX(
    p_id uuid, p_selector jsonb, p_reason text, p_by text, p_user text, p_starts_at timestamptz, p_ends_at timestamptz,
    p_replaces uuid, p_most bigint
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    s silences;
    v_type text := 'silence.updated';
BEGIN
    UPDATE silences_version SET version = gen_random_uuid();
    UPDATE silences SET selector = p_selector, reason = p_reason, by = p_by, on_behalf_of = p_user, updated_at = now(),
        starts_at = coalesce(p_starts_at, least(starts_at, now())), ends_at = p_ends_at
    WHERE id = p_replaces AND ends_at > now() RETURNING * INTO s;
    IF NOT FOUND THEN
        IF p_replaces IS NOT NULL AND NOT EXISTS (SELECT FROM silences WHERE id = p_replaces) THEN
            RETURN '{"outcome": "unknown"}';
        ELSIF (SELECT count(*) FROM silences WHERE ends_at > now()) >= p_most THEN
            RETURN '{"outcome": "too_many"}';
        END IF;
        INSERT INTO silences VALUES (p_id, p_selector, p_reason, p_by, p_user, coalesce(p_starts_at, now()), p_ends_at) RETURNING * INTO s;
        v_type := 'silence.created';
    END IF;
    RETURN json_build_object('outcome', 'stored', 'silence', silence_changed_vX(s, v_type, p_by));
END $$;

CREATE FUNCTION end_silence_vX(p_id uuid, p_by text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    s silences;
BEGIN
    UPDATE silences_version SET version = gen_random_uuid();
    UPDATE silences SET starts_at = least(starts_at, now()), ends_at = now(), updated_at = now()
    WHERE id = p_id AND ends_at > now() RETURNING * INTO s;
    IF NOT FOUND THEN
        RETURN get_silence_vX(p_id);
    END IF;
    RETURN silence_changed_vX(s, 'silence.ended', p_by);
END $$;

CREATE FUNCTION get_silence_vX(p_id uuid) RETURNS jsonb STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT silence_json_vX(s) FROM silences s WHERE id = p_id);
END $$;

CREATE FUNCTION list_silences_vX(p_with_expired boolean, p_before uuid, p_rows bigint) RETURNS SETOF jsonb STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT silence_json_vX(s) FROM silences s
    WHERE id < p_before AND (p_with_expired OR ends_at > now()) ORDER BY id DESC LIMIT p_rows;
END $$;

CREATE FUNCTION prune_silences_vX(p_after uuid, p_seconds float8) RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM silences WHERE id = ANY (ARRAY(
        SELECT id FROM silences WHERE ends_at < now() - make_interval(secs => p_seconds) ORDER BY ends_at LIMIT 2000 FOR UPDATE SKIP LOCKED));
    RETURN CASE WHEN FOUND THEN p_after END;
END $$;

-- Until when an alert may be withheld under a silence that matched it in p_version. If they have changed since, it is matched
-- again at once. The lock makes a later change wait, and then find what is being withheld.
CREATE FUNCTION lock_silence_vX(p_id uuid, p_version uuid) RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    v_end timestamptz := (SELECT ends_at FROM silences WHERE id = p_id FOR SHARE);
BEGIN
    RETURN coalesce((SELECT v_end FROM silences_version WHERE version = p_version), now());
END $$;

-- Deals with withheld alerts whose silence has ended. Each of p_alerts is a new alert like the one that it is `about`,
-- with any other silence that holds it back. It goes out if its episode lasted to the end of the silence.
CREATE FUNCTION release_withheld_vX(p_alerts jsonb, p_version uuid) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    n record;
    i incidents;
    v_ended timestamptz;
    v_until timestamptz;
BEGIN
    IF p_version <> (SELECT version FROM silences_version) THEN
        RETURN 'false';
    END IF;
    FOR n IN
        SELECT alert, r.* FROM jsonb_array_elements(p_alerts) alert, jsonb_to_record(alert) r (about uuid, key uuid, severity smallint, silence uuid)
        ORDER BY r.key, r.severity
    LOOP
        SELECT * INTO i FROM incidents WHERE key = n.key FOR UPDATE;
        v_until := CASE WHEN n.silence IS NOT NULL THEN lock_silence_vX(n.silence, p_version) END;
        DELETE FROM withheld WHERE (key, severity, alert) = (n.key, n.severity, n.about) AND until <= now() RETURNING until INTO v_ended;
        CONTINUE WHEN NOT FOUND OR i.held_by[n.severity] IS DISTINCT FROM n.about OR (i.ends_at IS NULL AND lapses_at_vX(i) <= v_ended)
            OR (SELECT raised_at < i.since IS TRUE FROM alerts WHERE id = n.about) IS NOT FALSE;
        IF v_until IS NOT NULL THEN
            INSERT INTO withheld VALUES (n.key, n.severity, n.about, n.silence, v_until);
            CONTINUE;
        END IF;
        UPDATE incidents SET until[n.severity] = NULL WHERE key = n.key;
        UPDATE alerts SET window_until = least(window_until, now()) WHERE id = n.about;
        PERFORM record_own_alert_vX(n.alert);
        -- Nobody has raised it again.
        UPDATE incidents SET (since, count, repeated_at, lasts, ends_at, check_at)
            = (i.since, i.count, i.repeated_at, i.lasts, i.ends_at, least(i.check_at, check_at))
        WHERE key = n.key;
    END LOOP;
    RETURN 'true';
END $$;
