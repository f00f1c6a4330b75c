-- PostgreSQL database dump

-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

-- Name: soloist; Type: SCHEMA; Schema: -; Owner: -

CREATE SCHEMA soloist;

-- Name: adopt_builds_f9e98b38(uuid, uuid, text, double precision, bigint); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.adopt_builds_f9e98b38(p_replica uuid, p_token uuid, p_kind text, p_seconds double precision, p_most bigint) RETURNS SETOF json
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    v_ids uuid[] := ARRAY(SELECT orphans_f9e98b38(p_replica) LIMIT p_most);
BEGIN
    v_ids := ARRAY(SELECT id FROM leases WHERE id = ANY (v_ids) FOR UPDATE SKIP LOCKED);
    -- Look again, now that they are locked: a rival may have been first.
    v_ids := ARRAY(SELECT id FROM orphans_f9e98b38(p_replica) id WHERE id = ANY (v_ids));
    UPDATE leases SET token = p_token, replica = p_replica, kind = p_kind,
        expires_at = now() + make_interval(secs => p_seconds)
    WHERE id = ANY (v_ids);
    UPDATE deployments SET replica = p_replica WHERE id = ANY (v_ids);
    RETURN QUERY SELECT * FROM grants_f9e98b38(v_ids);
END $$;

-- Name: append_log_f9e98b38(uuid[], uuid[], bigint[], bigint[], bigint[], bigint[], bigint[], bigint[], bigint[], text[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.append_log_f9e98b38(p_ids uuid[], p_tokens uuid[], p_cut_from bigint[], p_cut_to bigint[], p_owners bigint[], p_first bigint[], p_last bigint[], p_end bigint[], p_sources bigint[], p_texts text[], OUT held boolean[]) RETURNS boolean[]
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    -- The lock makes an adopter wait for these lines, and does not hold up a renewal.
    held := ARRAY(SELECT (SELECT true FROM leases WHERE id = r.id AND token = r.token FOR KEY SHARE) IS TRUE
                  FROM unnest(p_ids, p_tokens) r (id, token));
    INSERT INTO logs (deployment, first_line, last_line, end_byte, source_lines, text)
    SELECT p_ids[c.owner], c.first, c.last, c.end_byte, c.source, c.text
    FROM unnest(p_owners, p_first, p_last, p_end, p_sources, p_texts) c (owner, first, last, end_byte, source, text)
    WHERE held[c.owner]
    ON CONFLICT DO NOTHING;
    FOR n IN 1 .. cardinality(p_ids) LOOP
        IF held[n] AND p_cut_to[n] IS NOT NULL THEN
            DELETE FROM logs WHERE deployment = p_ids[n] AND end_byte > p_cut_from[n] AND end_byte <= p_cut_to[n];
        END IF;
    END LOOP;
END $$;

-- Name: beat_f9e98b38(uuid, text, text, boolean, uuid[], uuid[], double precision[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.beat_f9e98b38(p_replica uuid, p_name text, p_version text, p_draining boolean, p_ids uuid[], p_tokens uuid[], p_seconds double precision[], OUT has_peers boolean, OUT renewed boolean[]) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    v_until timestamptz[] := ARRAY(SELECT now() + make_interval(secs => s) FROM unnest(p_seconds) s);
BEGIN
    INSERT INTO replicas (id, name, version, draining) VALUES (p_replica, p_name, p_version, p_draining)
    ON CONFLICT (id) DO UPDATE SET seen_at = now(), draining = p_draining;
    has_peers := EXISTS (SELECT FROM replicas WHERE id <> p_replica AND is_present_f9e98b38(seen_at, now()));

    UPDATE leases l SET expires_at = asked.until
    FROM unnest(p_ids, p_tokens, v_until) asked (id, token, until),
        LATERAL (SELECT ctid AS place FROM leases
                 WHERE id = asked.id AND token = asked.token AND expires_at > now()
                 FOR NO KEY UPDATE SKIP LOCKED) free
    WHERE l.ctid = free.place;

    renewed := ARRAY(
        SELECT (SELECT expires_at >= asked.until FROM leases
                WHERE id = asked.id AND token = asked.token AND expires_at > now())
        FROM unnest(p_ids, p_tokens, v_until) asked (id, token, until));
END $$;

-- Name: begin_run_f9e98b38(text, uuid, uuid, uuid, text, double precision); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.begin_run_f9e98b38(p_job text, p_id uuid, p_token uuid, p_replica uuid, p_replica_name text, p_seconds double precision) RETURNS SETOF json
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    j jobs;
    v_present timestamptz;
    v_start timestamptz;
    v_end timestamptz;
BEGIN
    UPDATE jobs SET running = p_id, requested = false
    WHERE name = p_job AND running IS NULL AND due_at_f9e98b38(jobs) <= now()
    RETURNING * INTO j;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    v_present := window_at_f9e98b38(now(), j.every_ms);
    -- After a change of interval the first window is short, so that none overlap.
    v_start := CASE WHEN j.done_until > now() THEN v_present
                    WHEN j.catch_up THEN j.done_until
                    ELSE greatest(v_present, j.done_until) END;
    -- A window that is run again keeps its bounds, and so its key.
    SELECT coalesce(max(window_start), v_start), coalesce(max(window_end), window_end_f9e98b38(v_start, j.every_ms))
    INTO v_start, v_end
    FROM (SELECT * FROM job_runs WHERE job = p_job ORDER BY turn DESC LIMIT 1) latest
    WHERE status <> 'skipped' AND (window_start = v_start OR j.done_until > now());
    IF j.done_until < v_start THEN
        INSERT INTO job_runs (id, job, window_start, window_end, status, finished_at)
        VALUES (gen_random_uuid(), p_job, j.done_until, v_start, 'skipped', now());
        UPDATE jobs SET done_until = v_start WHERE name = p_job;
    END IF;
    INSERT INTO leases (id, token, replica, kind, expires_at)
    VALUES (p_id, p_token, p_replica, 'job', now() + make_interval(secs => p_seconds));
    RETURN QUERY
    INSERT INTO job_runs AS r (id, job, window_start, window_end, status, manual, replica, replica_name)
    VALUES (p_id, p_job, v_start, v_end, 'running', j.done_until > now() OR j.paused IS NOT NULL, p_replica, p_replica_name)
    RETURNING to_json(r);
END $$;

-- Name: cancel_f9e98b38(uuid, text, boolean); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.cancel_f9e98b38(p_id uuid, p_by text, p_force boolean) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    v_status text;
BEGIN
    PERFORM FROM apps WHERE id = (SELECT app FROM deployments WHERE id = p_id) FOR UPDATE;
    IF p_force THEN
        DELETE FROM leases WHERE id = p_id AND kind <> 'job';
    ELSE
        UPDATE leases SET cancel = true WHERE id = p_id AND kind <> 'job';
    END IF;
    UPDATE deployments SET cancelled_by = coalesce(cancelled_by, p_by) WHERE id = p_id AND finished_at IS NULL
    RETURNING status INTO v_status;
    IF v_status <> 'building' THEN
        PERFORM close_f9e98b38(ARRAY[p_id], '{cancelled}', NULL, NULL);
    ELSIF v_status = 'building' AND p_force THEN
        PERFORM close_f9e98b38(ARRAY[p_id], '{cancelled}', NULL,
            ARRAY['Cancelled by force. The build may still be running; only its fence holds it back.']);
    END IF;
    RETURN (SELECT to_json(d) FROM deployments d WHERE id = p_id);
END $$;

-- Name: claim_f9e98b38(uuid[], text[], text[], text[], text[], text[], text[], bigint[], uuid[], text[], uuid[], uuid[], uuid[], uuid, text, double precision); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.claim_f9e98b38(p_ids uuid[], p_apps text[], p_slugs text[], p_default_slugs text[], p_revisions text[], p_params text[], p_bys text[], p_sequences bigint[], p_rollbacks uuid[], p_keys text[], p_fingerprints uuid[], p_tokens uuid[], p_may_queue uuid[], p_replica uuid, p_kind text, p_seconds double precision) RETURNS TABLE(at integer, status text, slug text, fence bigint, created_at timestamp with time zone, replaced uuid)
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
#variable_conflict use_column
DECLARE
    v_apps text[];
    v_slugs text[];
    v_holders uuid[];
    v_new boolean[];
    v_may_start boolean := false;
BEGIN
    -- The claim. The conflict clause decides, on the locked row.
    WITH won AS (
        INSERT INTO apps AS a (id, slug, holder, sequence)
        SELECT app, slug, id, sequence FROM (
            SELECT r.id, r.app, r.sequence, coalesce(r.slug, r.default_slug, (SELECT slug FROM apps WHERE id = r.app)) AS slug
            FROM (SELECT unnest(p_ids) AS id, unnest(p_apps) AS app, unnest(p_slugs) AS slug,
                unnest(p_default_slugs) AS default_slug, unnest(p_sequences) AS sequence, unnest(p_bys) AS by,
                unnest(p_keys) AS key) r
            WHERE r.key IS NULL OR (SELECT true FROM idempotency_keys WHERE (app, by, key) = (r.app, r.by, r.key)) IS NULL
            ORDER BY r.app COLLATE "C" OFFSET 0) asked
        WHERE slug IS NOT NULL
        ON CONFLICT (id) DO UPDATE
        SET holder = coalesce(a.holder, excluded.holder), sequence = greatest(a.sequence, excluded.sequence)
        WHERE (a.holder IS NULL OR excluded.holder = ANY (p_may_queue))
            AND a.frozen IS NULL
            AND (excluded.sequence < a.sequence) IS NOT TRUE
        RETURNING a.id, a.slug, a.holder, a.xmax = 0 AS is_new
    )
    SELECT array_agg(id), array_agg(slug), array_agg(holder), array_agg(is_new) INTO v_apps, v_slugs, v_holders, v_new FROM won;
    IF v_apps IS NULL THEN
        RETURN;
    END IF;

    -- What follows has a new snapshot, and so sees what was committed while the claim waited for its locks.
    IF array_remove(p_tokens, NULL) <> '{}' THEN
        v_may_start := NOT someone_waits_f9e98b38();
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
        INSERT INTO leases (id, token, replica, kind, expires_at)
        SELECT id, token, p_replica, p_kind, now() + make_interval(secs => p_seconds) FROM (SELECT
            unnest(p_ids) AS id, unnest(p_tokens) AS token) r
        WHERE token IS NOT NULL AND id = ANY (v_holders);
    END IF;

    RETURN QUERY
    INSERT INTO deployments AS d (id, app, slug, names_slug, status, revision, params, by, sequence, rollback_of,
                                  created_at, started_at, replica, fence)
    SELECT id, app, coalesce(slug, v_slugs[won]), slug IS NOT NULL,
        CASE WHEN v_holders[won] <> id THEN 'next' WHEN builds THEN 'building' ELSE 'queued' END,
        revision, params::jsonb, by, sequence, rollback_of, accepted_at,
        CASE WHEN builds THEN accepted_at END, CASE WHEN builds THEN p_replica END, CASE WHEN builds THEN nextval('fences') END
    FROM (SELECT *, array_position(v_apps, app) AS won, clock_timestamp() AS accepted_at,
              v_may_start AND token IS NOT NULL AND id = ANY (v_holders) AS builds
          FROM (SELECT unnest(p_ids) AS id, unnest(p_apps) AS app, unnest(p_slugs) AS slug,
              unnest(p_revisions) AS revision, unnest(p_params) AS params, unnest(p_bys) AS by,
              unnest(p_sequences) AS sequence, unnest(p_rollbacks) AS rollback_of, unnest(p_tokens) AS token) r
          OFFSET 0) r
    WHERE won IS NOT NULL
    RETURNING array_position(p_ids, id), status, slug, fence, created_at, CASE WHEN status = 'next' THEN successor_f9e98b38(app, id) END;

    IF p_may_queue <> '{}' THEN
        PERFORM supersede_f9e98b38(p_may_queue);
    END IF;
END $$;

-- Name: clock_f9e98b38(); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.clock_f9e98b38() RETURNS json
    LANGUAGE sql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$ SELECT to_json(clock_timestamp()) $$;

-- Name: close_f9e98b38(uuid[], text[], text[], text[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.close_f9e98b38(p_ids uuid[], p_statuses text[], p_urls text[], p_errors text[]) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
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

-- Name: count_suppressed_f9e98b38(uuid[], bigint[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.count_suppressed_f9e98b38(p_ids uuid[], p_counts bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    UPDATE alerts a SET suppressed = a.suppressed + r.count
    FROM (SELECT * FROM (SELECT unnest(p_ids) AS id, unnest(p_counts) AS count) r ORDER BY id) r WHERE a.id = r.id;
END $$;

-- Name: delete_app_f9e98b38(text); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.delete_app_f9e98b38(p_app text) RETURNS SETOF json
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    v_slug text;
BEGIN
    PERFORM FROM apps WHERE id = p_app FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT get_apps_f9e98b38(ARRAY[p_app]);
    DELETE FROM apps WHERE id = p_app AND holder IS NULL AND frozen IS NULL RETURNING slug INTO v_slug;
    IF FOUND THEN
        DELETE FROM slugs WHERE slug = v_slug;
        DELETE FROM idempotency_keys WHERE app = p_app;
        DELETE FROM deployments WHERE app = p_app;
    END IF;
END $$;

-- Name: delete_workspace_f9e98b38(text); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.delete_workspace_f9e98b38(p_id text) RETURNS SETOF json
    LANGUAGE sql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
    DELETE FROM workspaces w WHERE id = p_id RETURNING to_json(w)
$$;

-- Name: depart_f9e98b38(uuid, boolean); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.depart_f9e98b38(p_replica uuid, p_work_is_gone boolean) RETURNS void
    LANGUAGE sql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
    DELETE FROM replicas WHERE id = p_replica;
    UPDATE leases SET replica = NULL WHERE replica = p_replica AND kind = 'remote';
    UPDATE leases SET expires_at = now() WHERE replica = p_replica AND p_work_is_gone;
$$;

SET default_tablespace = '';

SET default_table_access_method = heap;

-- Name: jobs; Type: TABLE; Schema: soloist; Owner: -

CREATE TABLE soloist.jobs (
    name text NOT NULL COLLATE pg_catalog."C",
    every_ms bigint NOT NULL,
    catch_up boolean NOT NULL,
    done_until timestamp with time zone NOT NULL,
    running uuid,
    retry_at timestamp with time zone,
    requested boolean DEFAULT false NOT NULL,
    paused jsonb,
    failures integer DEFAULT 0 NOT NULL,
    troubled boolean DEFAULT false NOT NULL,
    moved_at timestamp with time zone DEFAULT now() NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL
)
WITH (fillfactor='50');

-- Name: due_at_f9e98b38(soloist.jobs); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.due_at_f9e98b38(j soloist.jobs) RETURNS timestamp with time zone
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE WHEN j.requested THEN '-infinity'
                WHEN j.paused IS NOT NULL THEN 'infinity'
                ELSE greatest(j.done_until, j.retry_at) END
$$;

-- Name: find_windows_f9e98b38(uuid[], smallint[], timestamp with time zone[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.find_windows_f9e98b38(p_keys uuid[], p_severities smallint[], p_starts timestamp with time zone[], OUT holders uuid[], OUT remaining double precision[]) RETURNS record
    LANGUAGE plpgsql STABLE
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    SELECT array_agg(i.holder), array_agg(i.rest) INTO holders, remaining
    FROM (SELECT unnest(p_keys) AS key, unnest(p_severities) AS severity, unnest(p_starts) AS start) r
    LEFT JOIN LATERAL (
        SELECT held_by[r.severity] AS holder, date_part('epoch', until[r.severity] - now()) AS rest
        FROM incidents WHERE key = r.key AND until[r.severity] > now() AND (r.start IS NULL OR r.start <= source_start)
        LIMIT 1) i ON true;
END $$;

-- Name: finish_f9e98b38(uuid[], uuid[], text[], text[], text[], text[], uuid[], jsonb); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.finish_f9e98b38(p_ids uuid[], p_tokens uuid[], p_apps text[], p_statuses text[], p_urls text[], p_errors text[], p_if_expired uuid[], p_notices jsonb, OUT ended uuid[], OUT promoted boolean) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    v_ids uuid[];
BEGIN
    -- An app's row is always locked first.
    PERFORM FROM apps WHERE id = ANY (p_apps) ORDER BY id FOR UPDATE;
    WITH released AS (
        DELETE FROM leases
        WHERE id = ANY (p_ids) AND token = p_tokens[array_position(p_ids, id)]
            AND (id <> ALL (p_if_expired) OR expires_at <= now())
        RETURNING id
    )
    SELECT ARRAY(SELECT id FROM released) INTO ended;
    v_ids := ARRAY(SELECT CASE WHEN id = ANY (ended) THEN id END FROM unnest(p_ids) id);
    promoted := close_f9e98b38(v_ids, p_statuses, p_urls, p_errors);
    IF p_notices <> '[]' THEN
        PERFORM record_notices_f9e98b38(p_notices, ended);
    END IF;
END $$;

-- Name: finish_run_f9e98b38(text, uuid, uuid, boolean, text, text, text, jsonb, jsonb); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.finish_run_f9e98b38(p_job text, p_id uuid, p_token uuid, p_if_expired boolean, p_status text, p_error text, p_output text, p_report jsonb, p_notice jsonb) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    j jobs;
    r job_runs;
    v_good boolean := p_status = 'succeeded';
BEGIN
    SELECT * INTO j FROM jobs WHERE name = p_job FOR UPDATE;
    DELETE FROM leases WHERE id = p_id AND token = p_token AND (NOT p_if_expired OR expires_at <= now());
    IF NOT FOUND THEN
        RETURN;
    END IF;
    UPDATE job_runs SET status = p_status, error = p_error, output = p_output, report = p_report, finished_at = clock_timestamp()
    WHERE id = p_id RETURNING * INTO r;
    UPDATE jobs SET running = NULL,
        done_until = CASE WHEN v_good OR (p_status = 'failed' AND NOT catch_up)
                          THEN greatest(done_until, least(r.window_end, CASE WHEN NOT catch_up
                                                                       THEN window_end_f9e98b38(r.started_at, every_ms) END))
                          ELSE done_until END,
        retry_at = CASE WHEN p_status = 'failed' AND catch_up
                        THEN now() + least(2 ^ least(failures, 6) * 1000, every_ms) * interval '1 millisecond' END,
        requested = requested OR (r.manual AND p_status = 'abandoned'),
        failures = CASE WHEN v_good THEN 0 ELSE failures + 1 END,
        troubled = NOT v_good AND (troubled OR failures + 1 >= 3),
        moved_at = CASE WHEN v_good THEN now() ELSE moved_at END
    WHERE name = p_job;
    IF v_good AND j.troubled THEN
        PERFORM resolve_notice_f9e98b38(p_notice);
    ELSIF NOT v_good AND NOT j.troubled AND j.failures + 1 >= 3 THEN
        PERFORM record_notice_f9e98b38(p_notice);
    END IF;
END $$;

-- Name: follow_f9e98b38(uuid[], bigint[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.follow_f9e98b38(p_ids uuid[], p_after bigint[]) RETURNS SETOF json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    RETURN QUERY
    SELECT (
        SELECT json_build_object('deployment', d, 'last', log.last, 'after', log.after, 'chunks', ARRAY(
            SELECT json_build_object('first', first_line, 'last', last_line, 'text', text) FROM (
                SELECT *, sum(octet_length(text)) OVER (ORDER BY last_line) - octet_length(text) AS before
                FROM logs WHERE deployment = d.id AND last_line > log.after ORDER BY last_line LIMIT 256) chunk
            WHERE before < 500000))
        FROM deployments d, LATERAL (
            SELECT last, CASE WHEN r.after < 0 THEN greatest(last + r.after, 0) ELSE r.after END AS after
            FROM (SELECT coalesce(max(last_line), 0) AS last FROM logs WHERE deployment = d.id) stored) log
        WHERE d.id = r.id)
    FROM unnest(p_ids, p_after) WITH ORDINALITY r (id, after, n) ORDER BY r.n;
END $$;

-- Name: freeze_f9e98b38(text, text, text); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.freeze_f9e98b38(p_app text, p_by text, p_reason text) RETURNS SETOF json
    LANGUAGE sql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
    UPDATE apps SET frozen = CASE WHEN p_by IS NOT NULL THEN jsonb_build_object('by', p_by, 'reason', p_reason, 'at', now()) END
    WHERE id = p_app;
    SELECT get_apps_f9e98b38(ARRAY[p_app]);
$$;

-- Name: get_apps_f9e98b38(text[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.get_apps_f9e98b38(p_ids text[]) RETURNS SETOF json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    RETURN QUERY
    SELECT json_build_object('app', a.id, 'slug', a.slug, 'frozen', a.frozen,
        'live', (SELECT to_json(d) FROM deployments d WHERE d.id = a.live),
        'running', (SELECT to_json(d) FROM deployments d WHERE d.id = a.holder),
        'queued', (SELECT to_json(d) FROM deployments d WHERE d.app = a.id AND d.status = 'next'))
    FROM apps a WHERE a.id = ANY (p_ids) ORDER BY a.id;
END $$;

-- Name: get_workspace_f9e98b38(text); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.get_workspace_f9e98b38(p_id text) RETURNS SETOF json
    LANGUAGE sql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
    SELECT to_json(w) FROM workspaces w WHERE id = p_id
$$;

-- Name: granted_to_f9e98b38(uuid[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.granted_to_f9e98b38(p_tokens uuid[]) RETURNS SETOF json
    LANGUAGE sql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
    SELECT json_build_object('token', token, 'grant', grants_f9e98b38(ARRAY[id]))
    FROM leases WHERE token = ANY (p_tokens) AND expires_at > now()
$$;

-- Name: grants_f9e98b38(uuid[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.grants_f9e98b38(p_ids uuid[]) RETURNS SETOF json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    RETURN QUERY SELECT json_build_object('deployment', d, 'seconds', extract(epoch FROM now() - d.started_at))
    FROM deployments d WHERE d.id = ANY (p_ids) ORDER BY d.created_at;
END $$;

-- Name: history_f9e98b38(text, timestamp with time zone, bigint); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.history_f9e98b38(p_app text, p_before timestamp with time zone, p_rows bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    RETURN (SELECT to_json(ARRAY(
        SELECT d FROM deployments d WHERE d.app = p_app AND d.created_at < coalesce(p_before, 'infinity')
        ORDER BY d.created_at DESC LIMIT p_rows)) FROM apps WHERE id = p_app);
END $$;

-- Name: is_paused_f9e98b38(text); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.is_paused_f9e98b38(p_sink text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    RETURN EXISTS (SELECT FROM sink_pauses WHERE sink = p_sink AND until > now());
END $$;

-- Name: is_present_f9e98b38(timestamp with time zone, timestamp with time zone); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.is_present_f9e98b38(p_seen timestamp with time zone, p_now timestamp with time zone) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT p_now - p_seen < interval '6 seconds'
$$;

-- Name: list_alerts_f9e98b38(text, uuid, bigint); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.list_alerts_f9e98b38(p_name text, p_before uuid, p_rows bigint) RETURNS SETOF json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    v_ids uuid[];
BEGIN
    IF p_name IS NULL THEN
        v_ids := ARRAY(SELECT id FROM alerts WHERE id < p_before ORDER BY id DESC LIMIT p_rows);
    ELSE
        -- As a range, so that only the index on names can give this order.
        v_ids := ARRAY(SELECT id FROM alerts WHERE name >= p_name AND (name, id) < (p_name, p_before)
                       ORDER BY name DESC, id DESC LIMIT p_rows);
    END IF;
    RETURN QUERY
    SELECT to_json(shown) FROM (
        SELECT id, name, subject, 'P' || severity AS severity, status, message, labels, raised_at, window_until, suppressed,
            ARRAY(SELECT to_json(d) FROM (
                SELECT sink, CASE WHEN error IS NULL THEN 'delivered' ELSE 'failed' END AS status, attempts, error, finished_at
                FROM deliveries WHERE alert = a.id
                UNION ALL
                SELECT sink, 'pending', attempts, error, NULL FROM outbox WHERE key = a.key AND alert = a.id
                ORDER BY sink) d) AS deliveries
        FROM alerts a WHERE id = ANY (v_ids) ORDER BY id DESC) shown;
END $$;

-- Name: list_apps_f9e98b38(text, text, text[], text[], bigint); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.list_apps_f9e98b38(p_after text, p_search text, p_patterns text[], p_stems text[], p_rows bigint) RETURNS SETOF json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    RETURN QUERY SELECT get_apps_f9e98b38(ARRAY(
        SELECT found.id FROM unnest(p_patterns, p_stems) p (pattern, stem), LATERAL (
            SELECT id FROM apps
            WHERE id > p_after AND id >= p_search AND id < p_search || '~' AND id >= p.stem AND id < p.stem || '~'
                AND id LIKE p.pattern
            ORDER BY id LIMIT p_rows) found
        UNION SELECT app FROM slugs WHERE slug = lower(p_search) AND app > p_after AND app LIKE ANY (p_patterns)
        ORDER BY 1 LIMIT p_rows));
END $$;

-- Name: list_jobs_f9e98b38(text); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.list_jobs_f9e98b38(p_name text) RETURNS SETOF json
    LANGUAGE sql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
    SELECT json_build_object('name', name, 'every', every_ms || 'ms', 'catch_up', catch_up, 'paused', paused,
        'requested', requested, 'failures', failures, 'next_window', done_until,
        'lag_seconds', greatest(date_part('epoch', now() - done_until), 0),
        'last_run', (SELECT r FROM job_runs r WHERE job = j.name ORDER BY turn DESC LIMIT 1))
    FROM jobs j WHERE name = coalesce(p_name, name) ORDER BY name
$$;

-- Name: list_replicas_f9e98b38(); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.list_replicas_f9e98b38() RETURNS SETOF jsonb
    LANGUAGE sql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
    SELECT to_jsonb(r) || jsonb_build_object(
        'present', is_present_f9e98b38(r.seen_at, now()),
        'leases', (SELECT count(*) FROM leases WHERE replica = r.id))
    FROM replicas r WHERE r.seen_at > now() - interval '10 minutes' ORDER BY r.id DESC LIMIT 1000
$$;

-- Name: list_runs_f9e98b38(text, bigint, bigint); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.list_runs_f9e98b38(p_job text, p_before bigint, p_rows bigint) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    RETURN (SELECT to_json(ARRAY(SELECT r FROM job_runs r WHERE job = p_job AND turn < p_before ORDER BY turn DESC LIMIT p_rows))
            FROM jobs WHERE name = p_job);
END $$;

-- Name: list_workspaces_f9e98b38(text, bigint); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.list_workspaces_f9e98b38(p_after text, p_rows bigint) RETURNS SETOF json
    LANGUAGE sql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
    SELECT to_json(w) FROM workspaces w WHERE id > p_after ORDER BY id LIMIT p_rows
$$;

-- Name: live_workspaces_f9e98b38(text, bigint); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.live_workspaces_f9e98b38(p_after text, p_rows bigint, OUT ids text[], OUT sandboxes text[], OUT paused boolean[]) RETURNS record
    LANGUAGE sql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
    SELECT coalesce(array_agg(id), '{}'), coalesce(array_agg(sandbox_id), '{}'), coalesce(array_agg(state = 'paused'), '{}')
    FROM (SELECT * FROM workspaces WHERE id > p_after AND state <> 'gone' ORDER BY id LIMIT p_rows) step
$$;

-- Name: log_position_f9e98b38(uuid); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.log_position_f9e98b38(p_id uuid) RETURNS SETOF json
    LANGUAGE sql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
    SELECT json_build_object('lines', last_line, 'bytes', end_byte, 'source_lines', source_lines)
    FROM logs WHERE deployment = p_id ORDER BY last_line DESC LIMIT 1
$$;

-- Name: look_f9e98b38(text[], text[], text[], text[], text[], uuid[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.look_f9e98b38(p_apps text[], p_slugs text[], p_default_slugs text[], p_bys text[], p_keys text[], p_own uuid[]) RETURNS SETOF json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    a apps;
    k idempotency_keys;
    v_holder json;
    v_earlier json;
    v_dead uuid;
    v_slug text;
    v_taken boolean;
BEGIN
    FOR n IN 1 .. cardinality(p_apps) LOOP
        v_holder := NULL; v_earlier := NULL; v_dead := NULL; v_taken := false; k := NULL;
        SELECT * INTO a FROM apps WHERE id = p_apps[n];
        IF a.holder IS NOT NULL THEN
            SELECT row_to_json(d) INTO v_holder FROM deployments d WHERE id = a.holder;
            SELECT token INTO v_dead FROM leases WHERE id = a.holder AND kind = 'build' AND expires_at <= now();
        END IF;
        v_slug := coalesce(p_slugs[n], a.slug, p_default_slugs[n]);
        IF v_slug IS DISTINCT FROM a.slug THEN
            v_taken := EXISTS (SELECT FROM slugs WHERE slug = v_slug COLLATE "C" AND app <> p_apps[n]);
        END IF;
        IF p_keys[n] IS NOT NULL THEN
            SELECT * INTO k FROM idempotency_keys WHERE (app, by, key) = (p_apps[n], p_bys[n], p_keys[n]);
        END IF;
        IF coalesce(k.deployment, p_own[n]) IS NOT NULL THEN
            SELECT row_to_json(d) INTO v_earlier FROM deployments d WHERE id = coalesce(k.deployment, p_own[n]);
        END IF;
        RETURN NEXT json_build_object('slug', a.slug, 'sequence', a.sequence, 'frozen', a.frozen, 'holder', v_holder,
            'dead', v_dead, 'slug_taken', v_taken, 'fingerprint', k.fingerprint, 'earlier', v_earlier);
    END LOOP;
END $$;

-- Name: mend_workspaces_f9e98b38(uuid, uuid, timestamp with time zone, text[], text[], text[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.mend_workspaces_f9e98b38(p_run uuid, p_token uuid, p_began timestamp with time zone, p_ids text[], p_sandboxes text[], p_states text[]) RETURNS SETOF json
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    PERFORM FROM leases WHERE id = p_run AND token = p_token FOR KEY SHARE;
    IF FOUND THEN
        RETURN QUERY
        UPDATE workspaces w SET state = r.state, updated_at = clock_timestamp()
        FROM (SELECT * FROM unnest(p_ids, p_sandboxes, p_states) r (id, sandbox_id, state) ORDER BY id COLLATE "C") r
        WHERE w.id = r.id AND w.sandbox_id || '' = r.sandbox_id AND w.updated_at < p_began
        RETURNING to_json(w.id);
    END IF;
END $$;

-- Name: orphans_f9e98b38(uuid); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.orphans_f9e98b38(p_replica uuid) RETURNS SETOF uuid
    LANGUAGE plpgsql STABLE
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    v_present uuid[] := p_replica || ARRAY(SELECT id FROM replicas WHERE is_present_f9e98b38(seen_at, now()));
BEGIN
    RETURN QUERY SELECT id FROM leases
    WHERE kind = 'remote' AND (expires_at <= now() OR replica IS NULL OR replica <> ALL (v_present));
END $$;

-- Name: outbox_depth_f9e98b38(); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.outbox_depth_f9e98b38() RETURNS json
    LANGUAGE sql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
    SELECT coalesce(json_object_agg(sink, depth), '{}') FROM (SELECT sink, count(*) AS depth FROM outbox GROUP BY sink) s
$$;

-- Name: owners_f9e98b38(text[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.owners_f9e98b38(p_sandboxes text[]) RETURNS SETOF json
    LANGUAGE sql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
    SELECT to_json(w) FROM workspaces w WHERE sandbox_id = ANY (p_sandboxes)
$$;

-- Name: pause_job_f9e98b38(text, text, text); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.pause_job_f9e98b38(p_job text, p_by text, p_reason text) RETURNS SETOF json
    LANGUAGE sql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
    UPDATE jobs SET moved_at = CASE WHEN paused IS NULL THEN moved_at ELSE now() END,
        paused = CASE WHEN p_by IS NOT NULL THEN jsonb_build_object('by', p_by, 'reason', p_reason, 'at', now()) END
    WHERE name = p_job;
    SELECT list_jobs_f9e98b38(p_job);
$$;

-- Name: prune_alerts_f9e98b38(uuid, double precision); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.prune_alerts_f9e98b38(p_after uuid, p_seconds double precision) RETURNS uuid
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    v_old uuid[] := ARRAY(
        SELECT id FROM (SELECT id, raised_at FROM alerts WHERE id > p_after ORDER BY id LIMIT 1000) step
        WHERE raised_at < now() - make_interval(secs => p_seconds) ORDER BY id);
BEGIN
    WITH pruned AS (
        DELETE FROM alerts a WHERE id = ANY (v_old) AND (window_until > now()) IS NOT TRUE
            AND (SELECT true FROM outbox WHERE key = a.key AND alert = a.id LIMIT 1) IS NULL
        RETURNING id
    )
    DELETE FROM deliveries WHERE alert = ANY (ARRAY(SELECT id FROM pruned));
    RETURN v_old[cardinality(v_old)];
END $$;

-- Name: prune_deployments_f9e98b38(uuid, double precision); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.prune_deployments_f9e98b38(p_after uuid, p_seconds double precision) RETURNS uuid
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    v_cutoff timestamptz := now() - make_interval(secs => p_seconds);
    v_old uuid[] := ARRAY(
        SELECT id FROM (SELECT id, created_at FROM deployments WHERE id > p_after ORDER BY id LIMIT 500) step
        WHERE created_at < v_cutoff ORDER BY id);
BEGIN
    DELETE FROM deployments d WHERE id = ANY (v_old) AND finished_at < v_cutoff
        AND (SELECT d.id IN (live, previous) FROM apps WHERE id = d.app) IS NOT TRUE;
    RETURN v_old[cardinality(v_old)];
END $$;

-- Name: prune_incidents_f9e98b38(uuid, double precision); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.prune_incidents_f9e98b38(p_after uuid, p_seconds double precision) RETURNS uuid
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    v_keys uuid[] := ARRAY(SELECT key FROM incidents WHERE key > p_after ORDER BY key LIMIT 2000);
BEGIN
    DELETE FROM incidents WHERE key = ANY (v_keys)
        AND greatest(raised_at, resolved_at, until[1], until[2], until[3]) < now() - make_interval(secs => p_seconds);
    RETURN v_keys[cardinality(v_keys)];
END $$;

-- Name: prune_keys_f9e98b38(uuid, double precision); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.prune_keys_f9e98b38(p_after uuid, p_seconds double precision) RETURNS uuid
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    DELETE FROM idempotency_keys WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM idempotency_keys WHERE created_at < now() - interval '24 hours' ORDER BY created_at LIMIT 2000));
    RETURN CASE WHEN FOUND THEN p_after END;
END $$;

-- Name: prune_outbox_f9e98b38(uuid, double precision); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.prune_outbox_f9e98b38(p_after uuid, p_seconds double precision) RETURNS uuid
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    WITH stale AS (
        DELETE FROM outbox WHERE ctid = ANY (ARRAY(SELECT ctid FROM outbox WHERE due_at < now() - interval '7 days' LIMIT 2000))
        RETURNING alert, sink, attempts
    )
    INSERT INTO deliveries (alert, sink, attempts, error)
    SELECT alert, sink, attempts, 'No replica took this delivery for 7 days. Was the sink removed?' FROM stale;
    RETURN CASE WHEN FOUND THEN p_after END;
END $$;

-- Name: prune_runs_f9e98b38(uuid, double precision); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.prune_runs_f9e98b38(p_after uuid, p_seconds double precision) RETURNS uuid
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    v_cutoff timestamptz := now() - make_interval(secs => p_seconds);
BEGIN
    DELETE FROM job_runs WHERE id = ANY (ARRAY(
        SELECT old.id FROM jobs j, LATERAL (
            SELECT id, started_at FROM job_runs WHERE job = j.name AND id IS DISTINCT FROM j.running ORDER BY turn LIMIT 1000) old
        WHERE old.started_at < v_cutoff));
    IF FOUND THEN
        RETURN p_after;
    END IF;
    WITH forgotten AS (DELETE FROM jobs WHERE seen_at < v_cutoff RETURNING name, running),
        released AS (DELETE FROM leases WHERE id IN (SELECT running FROM forgotten))
    DELETE FROM job_runs WHERE job IN (SELECT name FROM forgotten);
    DELETE FROM replicas WHERE seen_at < now() - interval '1 day';
    RETURN NULL;
END $$;

-- Name: put_workspaces_f9e98b38(text[], text[], text[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.put_workspaces_f9e98b38(p_ids text[], p_sandboxes text[], p_states text[]) RETURNS TABLE(workspace text, at timestamp with time zone)
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    RETURN QUERY
    INSERT INTO workspaces
    SELECT DISTINCT ON (id COLLATE "C") id COLLATE "C", sandbox_id, state, clock_timestamp()
    FROM unnest(p_ids, p_sandboxes, p_states) WITH ORDINALITY r (id, sandbox_id, state, turn) ORDER BY id COLLATE "C", turn DESC
    ON CONFLICT (id) DO UPDATE SET sandbox_id = excluded.sandbox_id, state = excluded.state, updated_at = clock_timestamp()
    RETURNING id, updated_at;
END $$;

-- Name: record_alerts_f9e98b38(uuid[], uuid[], smallint[], double precision[], timestamp with time zone[], text[], text[], text[], text[], text[], smallint[], text[], uuid, double precision); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.record_alerts_f9e98b38(p_ids uuid[], p_keys uuid[], p_severities smallint[], p_seconds double precision[], p_starts timestamp with time zone[], p_names text[], p_subjects text[], p_messages text[], p_labels text[], p_sinks text[], p_floors smallint[], p_ready text[], p_token uuid, p_taken_for double precision, OUT accepted uuid[], OUT at timestamp with time zone, OUT taken uuid[], OUT sinks text[], OUT turns bigint[]) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    v_keys uuid[];
    v_severities smallint[];
BEGIN
    WITH asked AS (
        SELECT *, CASE WHEN severity > 0 THEN now() + make_interval(secs => seconds) END AS until
        FROM (SELECT unnest(p_ids) AS id, unnest(p_keys) AS key, unnest(p_severities) AS severity,
            unnest(p_seconds) AS seconds, unnest(p_starts) AS start, unnest(p_names) AS name,
            unnest(p_subjects) AS subject, unnest(p_messages) AS message, unnest(p_labels) AS labels) r
    ), won AS (
        -- The claim. P0 has no window, so it always wins.
        INSERT INTO incidents AS i (key, raised_at, source_start, worst, until, held_by)
        SELECT DISTINCT ON (key) key, now(), start, severity,
            array_fill(until, '{1}', ARRAY[severity]), array_fill(id, '{1}', ARRAY[severity])
        FROM asked ORDER BY key, severity, start DESC NULLS LAST
        ON CONFLICT (key) DO UPDATE
        SET raised_at = now(), source_start = greatest(i.source_start, excluded.source_start),
            worst = least(i.worst, excluded.worst),
            until[excluded.worst] = excluded.until[excluded.worst],
            held_by[excluded.worst] = excluded.held_by[excluded.worst]
        WHERE (i.until[excluded.worst] > now()) IS NOT TRUE
        RETURNING held_by
    ), raised AS (
        INSERT INTO alerts (id, key, raised_at, window_until, severity, status, name, subject, message, labels)
        SELECT id, key, now(), until, severity, 'firing', name, subject, message, labels::jsonb FROM asked
        WHERE id IN (SELECT unnest(held_by) FROM won) OR severity = 0
        RETURNING id, key, severity
    )
    SELECT coalesce(array_agg(id), '{}'), array_agg(key), array_agg(severity), now() INTO accepted, v_keys, v_severities, at FROM raised;

    -- A firing that began later is noted even if it is a duplicate, so that no older resolve closes it.
    IF cardinality(accepted) < cardinality(p_ids) AND array_remove(p_starts, NULL) <> '{}' THEN
        UPDATE incidents i SET source_start = r.start
        FROM (SELECT max(start) AS start, (SELECT ctid FROM incidents WHERE key = r.key) AS place
              FROM (SELECT unnest(p_keys) AS key, unnest(p_starts) AS start) r GROUP BY key) r
        WHERE i.ctid = r.place AND r.start > coalesce(i.source_start, '-infinity');
    END IF;

    -- This has a new snapshot, and so sees a resolve that was committed while the claim waited for its lock.
    WITH queued AS (
        INSERT INTO outbox (key, alert, severity, resolves, sink, token, taken_until, attempts)
        SELECT key, id, severity, false, sink, CASE WHEN goes THEN p_token END,
            CASE WHEN goes THEN now() + make_interval(secs => p_taken_for) ELSE '-infinity' END, goes::int
        FROM (SELECT a.*, s.sink, s.ready
                  AND (SELECT turn FROM outbox WHERE key = a.key AND sink = s.sink || '' ORDER BY turn LIMIT 1) IS NULL AS goes
              FROM (SELECT sink, floor, sink = ANY (p_ready) AND NOT is_paused_f9e98b38(sink) AS ready
                    FROM (SELECT unnest(p_sinks) AS sink, unnest(p_floors) AS floor) s OFFSET 0) s,
                  (SELECT unnest(accepted) AS id, unnest(v_keys) AS key, unnest(v_severities) AS severity) a
              WHERE a.severity <= s.floor OFFSET 0) d
        RETURNING alert, sink, turn, token
    )
    SELECT coalesce(array_agg(alert), '{}'), coalesce(array_agg(sink), '{}'), coalesce(array_agg(turn), '{}')
    INTO taken, sinks, turns FROM queued WHERE token IS NOT NULL;
END $$;

-- Name: record_delivered_f9e98b38(jsonb, text[], double precision, uuid); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.record_delivered_f9e98b38(p jsonb, p_delivered text[], p_age double precision, p_resolve uuid) RETURNS json
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    v_id uuid := p ->> 'id';
    v_key uuid := p ->> 'key';
    v_raised timestamptz := now() - make_interval(secs => p_age);
    v_before incidents;
    v_resolved boolean;
BEGIN
    SELECT * INTO v_before FROM incidents WHERE key = v_key FOR UPDATE;
    v_resolved := (v_before.resolved_at > v_raised) IS TRUE
        AND (v_before.source_end < (p ->> 'start')::timestamptz) IS NOT TRUE;
    IF NOT EXISTS (SELECT FROM alerts WHERE id = v_id) THEN
        IF v_resolved AND v_before.worst IS NOT NULL THEN
            RETURN to_json(false);
        END IF;
        PERFORM record_notice_f9e98b38(p);
        UPDATE alerts SET raised_at = v_raised WHERE id = v_id;
    ELSE
        v_resolved := false;
    END IF;
    -- Where it overtook an older resolve, it is sent again, so that the sink ends up right.
    WITH done AS (
        DELETE FROM outbox o WHERE key = v_key AND alert = v_id AND sink = ANY (p_delivered)
            AND NOT EXISTS (SELECT FROM outbox WHERE key = v_key AND sink = o.sink AND resolves AND turn < o.turn)
            AND NOT EXISTS (SELECT FROM deliveries
                            WHERE alert = v_before.resolved_by AND sink = o.sink AND finished_at > v_raised AND NOT v_resolved)
        RETURNING sink
    )
    INSERT INTO deliveries (alert, sink, attempts, finished_at) SELECT v_id, sink, 1, v_raised FROM done;
    IF v_resolved THEN
        PERFORM resolve_notice_f9e98b38(p || jsonb_build_object('id', p_resolve, 'message', ''));
    END IF;
    RETURN to_json(v_resolved);
END $$;

-- Name: record_notice_f9e98b38(jsonb); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.record_notice_f9e98b38(p jsonb) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    RETURN (SELECT accepted <> '{}'
        FROM jsonb_to_record(p) n (id uuid, key uuid, severity smallint, seconds float8, start timestamptz, name text,
                                   subject text, message text, labels text, sinks text[], floors smallint[]),
            record_alerts_f9e98b38(ARRAY[n.id], ARRAY[n.key], ARRAY[n.severity], ARRAY[n.seconds], ARRAY[n.start], ARRAY[n.name],
                             ARRAY[n.subject], ARRAY[n.message], ARRAY[n.labels], n.sinks, n.floors, '{}', NULL, NULL));
END $$;

-- Name: record_notices_f9e98b38(jsonb, uuid[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.record_notices_f9e98b38(p_notices jsonb, p_happened uuid[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    PERFORM record_notice_f9e98b38(n) FROM jsonb_array_elements(p_notices) n WHERE (n ->> 'about')::uuid = ANY (p_happened);
END $$;

-- Name: register_jobs_f9e98b38(text[], bigint[], boolean[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.register_jobs_f9e98b38(p_names text[], p_every_ms bigint[], p_catch_up boolean[]) RETURNS void
    LANGUAGE sql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
    INSERT INTO jobs (name, every_ms, catch_up, done_until)
    SELECT name, every_ms, catch_up, window_at_f9e98b38(now(), every_ms)
    FROM unnest(p_names, p_every_ms, p_catch_up) r (name, every_ms, catch_up) ORDER BY name
    ON CONFLICT (name) DO UPDATE SET every_ms = excluded.every_ms, catch_up = excluded.catch_up, seen_at = now(),
        -- A shorter interval holds from its next window on. A meter has covered the long one, and waits.
        done_until = CASE WHEN excluded.catch_up OR excluded.every_ms >= jobs.every_ms THEN jobs.done_until
                          ELSE least(jobs.done_until, window_end_f9e98b38(now(), excluded.every_ms)) END
$$;

-- Name: report_overdue_f9e98b38(text, jsonb); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.report_overdue_f9e98b38(p_job text, p_notice jsonb) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    PERFORM FROM jobs WHERE name = p_job FOR UPDATE;
    IF (SELECT (survey ->> 'overdue')::boolean FROM survey_jobs_f9e98b38(ARRAY[p_job]) survey) THEN
        UPDATE jobs SET troubled = true WHERE name = p_job;
        PERFORM record_notice_f9e98b38(p_notice);
    END IF;
END $$;

-- Name: request_run_f9e98b38(text); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.request_run_f9e98b38(p_job text) RETURNS SETOF json
    LANGUAGE sql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
    UPDATE jobs SET requested = true WHERE name = p_job;
    SELECT list_jobs_f9e98b38(p_job);
$$;

-- Name: resolve_alerts_f9e98b38(uuid[], uuid[], timestamp with time zone[], text[], text[], text[], text[], text[], smallint[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.resolve_alerts_f9e98b38(p_ids uuid[], p_keys uuid[], p_ends timestamp with time zone[], p_names text[], p_subjects text[], p_messages text[], p_labels text[], p_sinks text[], p_floors smallint[], OUT resolved uuid[], OUT outdated uuid[]) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    -- Prometheus repeats each resolve for a quarter of an hour. A repeat takes no lock and writes nothing.
    v_keys uuid[] := ARRAY(
        SELECT key FROM (SELECT unnest(p_keys) AS key, unnest(p_ends) AS ended) r
        WHERE (SELECT worst IS NULL AND source_end >= r.ended FROM incidents WHERE key = r.key) IS NOT TRUE);
BEGIN
    resolved := '{}';
    outdated := '{}';
    IF v_keys = '{}' THEN
        RETURN;
    END IF;
    -- Locks them in order. A resolve with nothing to close is noted too: its alert may have gone out without PostgreSQL.
    INSERT INTO incidents (key) SELECT DISTINCT unnest(v_keys) ORDER BY 1 ON CONFLICT (key) DO UPDATE SET worst = NULL WHERE false;

    WITH asked AS (
        SELECT r.*, i.place, i.worst, i.held_by, (i.source_start > r.ended) IS TRUE AS is_outdated
        FROM (SELECT unnest(p_ids) AS id, unnest(p_keys) AS key, unnest(p_ends) AS ended, unnest(p_names) AS name,
                unnest(p_subjects) AS subject, unnest(p_messages) AS message, unnest(p_labels) AS labels) r,
            LATERAL (SELECT ctid AS place, worst, held_by, source_start FROM incidents WHERE key = r.key LIMIT 1) i
        WHERE r.key = ANY (v_keys)
    ), latest AS (
        SELECT DISTINCT ON (key) * FROM asked WHERE NOT is_outdated ORDER BY key, ended DESC NULLS FIRST
    ), closed AS (
        UPDATE incidents i SET worst = NULL, until = NULL, held_by = NULL, resolved_at = now(),
            source_end = greatest(source_end, coalesce(r.ended, now())),
            resolved_by = CASE WHEN r.worst IS NULL THEN resolved_by ELSE r.id END
        FROM latest r WHERE i.ctid = r.place
    ), cut AS (
        UPDATE alerts SET window_until = least(window_until, now())
        WHERE id = ANY (ARRAY(SELECT unnest(held_by) FROM latest)) AND severity > 0
    ), announced AS (
        INSERT INTO alerts (id, key, raised_at, severity, status, name, subject, message, labels)
        SELECT id, key, now(), worst, 'resolved', name, subject, message, labels::jsonb FROM latest WHERE worst IS NOT NULL
        RETURNING id, key, severity
    ), queued AS (
        INSERT INTO outbox (key, alert, severity, resolves, sink)
        SELECT a.key, a.id, a.severity, true, s.sink
        FROM announced a, (SELECT unnest(p_sinks) AS sink, unnest(p_floors) AS floor) s WHERE a.severity <= s.floor
    )
    SELECT ARRAY(SELECT id FROM announced), ARRAY(SELECT id FROM asked WHERE is_outdated) INTO resolved, outdated;
END $$;

-- Name: resolve_notice_f9e98b38(jsonb); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.resolve_notice_f9e98b38(p jsonb) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    PERFORM FROM jsonb_to_record(p) n (id uuid, key uuid, name text, subject text, message text, labels text,
                                       sinks text[], floors smallint[]),
        resolve_alerts_f9e98b38(ARRAY[n.id], ARRAY[n.key], '{NULL}', ARRAY[n.name], ARRAY[n.subject], ARRAY[n.message],
                          ARRAY[n.labels], n.sinks, n.floors);
END $$;

-- Name: rollback_target_f9e98b38(text, uuid); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.rollback_target_f9e98b38(p_app text, p_to uuid) RETURNS SETOF json
    LANGUAGE sql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
    SELECT json_build_object('target', (
        SELECT d FROM deployments d WHERE d.id = coalesce(p_to, a.previous) AND d.app = a.id AND d.status = 'succeeded'))
    FROM apps a WHERE a.id = p_app
$$;

-- Name: send_hints_f9e98b38(text, text[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.send_hints_f9e98b38(p_channel text, p_payloads text[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    PERFORM pg_notify(p_channel, payload) FROM unnest(p_payloads) payload;
END $$;

-- Name: settle_deliveries_f9e98b38(text, uuid[], bigint[], uuid[], text[], double precision[], double precision, jsonb); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.settle_deliveries_f9e98b38(p_sink text, p_keys uuid[], p_turns bigint[], p_tokens uuid[], p_errors text[], p_retry double precision[], p_pause double precision, p_notices jsonb) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    v_ended uuid[];
BEGIN
    IF p_pause > 0 THEN
        INSERT INTO sink_pauses VALUES (p_sink, now() + make_interval(secs => p_pause))
        ON CONFLICT (sink) DO UPDATE SET until = greatest(sink_pauses.until, excluded.until);
    END IF;
    WITH ours AS MATERIALIZED (
        SELECT o.place, r.error, r.retry
        FROM (SELECT unnest(p_keys) AS key, unnest(p_turns) AS turn, unnest(p_tokens) AS token,
            unnest(p_errors) AS error, unnest(p_retry) AS retry) r, LATERAL (
            SELECT ctid AS place FROM outbox
            WHERE key = r.key AND sink = p_sink AND turn = r.turn AND token = r.token ORDER BY turn LIMIT 1) o
    ), retried AS (
        UPDATE outbox o SET due_at = now() + make_interval(secs => r.retry), taken_until = '-infinity', token = NULL, error = r.error
        FROM ours r WHERE r.retry IS NOT NULL AND o.ctid = r.place
    ), ended AS (
        DELETE FROM outbox o USING ours r WHERE r.retry IS NULL AND o.ctid = r.place
        RETURNING o.alert, o.attempts, r.error
    ), kept AS (
        INSERT INTO deliveries (alert, sink, attempts, error) SELECT alert, p_sink, attempts, error FROM ended
    )
    SELECT ARRAY(SELECT alert FROM ended WHERE error IS NOT NULL) INTO v_ended;
    IF v_ended <> '{}' THEN
        PERFORM record_notices_f9e98b38(p_notices, v_ended);
    END IF;
END $$;

-- Name: someone_waits_f9e98b38(); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.someone_waits_f9e98b38() RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    RETURN (SELECT true FROM deployments d
            WHERE d.status = 'queued' AND (SELECT frozen IS NULL FROM apps WHERE id = d.app)
            ORDER BY d.created_at LIMIT 1) IS NOT NULL;
END $$;

-- Name: start_builds_f9e98b38(uuid, uuid, text, double precision, bigint); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.start_builds_f9e98b38(p_replica uuid, p_token uuid, p_kind text, p_seconds double precision, p_most bigint) RETURNS SETOF json
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    v_ids uuid[];
BEGIN
    v_ids := ARRAY(
        SELECT d.id
        FROM (SELECT id, app FROM deployments WHERE status = 'queued' ORDER BY created_at) d,
            LATERAL (SELECT FROM apps WHERE id = d.app AND holder = d.id AND frozen IS NULL FOR UPDATE SKIP LOCKED) a
        LIMIT p_most);
    WITH started AS (
        UPDATE deployments
        SET status = 'building', started_at = clock_timestamp(), replica = p_replica, fence = nextval('fences')
        WHERE id = ANY (v_ids) AND started_at IS NULL AND finished_at IS NULL
        RETURNING id
    ), leased AS (
        INSERT INTO leases (id, token, replica, kind, expires_at)
        SELECT id, p_token, p_replica, p_kind, now() + make_interval(secs => p_seconds) FROM started
    )
    SELECT ARRAY(SELECT id FROM started) INTO v_ids;
    RETURN QUERY SELECT * FROM grants_f9e98b38(v_ids);
END $$;

-- Name: successor_f9e98b38(text, uuid); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.successor_f9e98b38(p_app text, p_except uuid) RETURNS uuid
    LANGUAGE plpgsql STABLE
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    RETURN (SELECT id FROM deployments WHERE app = p_app AND status = 'next' AND id <> p_except);
END $$;

-- Name: supersede_f9e98b38(uuid[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.supersede_f9e98b38(p_ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
DECLARE
    v_old uuid[];
BEGIN
    WITH replaced AS (
        UPDATE deployments d SET replaced_by = newer.id
        FROM (SELECT id, status, successor_f9e98b38(app, id) AS older FROM deployments WHERE id = ANY (p_ids) OFFSET 0) newer
        WHERE newer.status = 'next' AND d.id = newer.older
        RETURNING d.id
    )
    SELECT array_agg(id) INTO v_old FROM replaced;
    IF v_old IS NOT NULL THEN
        PERFORM close_f9e98b38(v_old, array_fill('superseded'::text, ARRAY[cardinality(v_old)]), NULL, NULL);
    END IF;
END $$;

-- Name: survey_f9e98b38(uuid); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.survey_f9e98b38(p_replica uuid) RETURNS json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    RETURN json_build_object(
        'waiting', someone_waits_f9e98b38(),
        'orphans', EXISTS (SELECT FROM orphans_f9e98b38(p_replica)),
        'cancels', ARRAY(SELECT id FROM leases WHERE cancel AND replica = p_replica),
        'dead', ARRAY(SELECT json_build_object('id', id, 'token', token,
                          'app', (SELECT app FROM deployments WHERE id = l.id))
                      FROM leases l WHERE kind = 'build' AND expires_at <= now() LIMIT 1000));
END $$;

-- Name: survey_jobs_f9e98b38(text[]); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.survey_jobs_f9e98b38(p_names text[]) RETURNS SETOF json
    LANGUAGE plpgsql STABLE
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    RETURN QUERY
    SELECT json_build_object(
        'name', name,
        'window', CASE WHEN catch_up THEN done_until ELSE window_at_f9e98b38(now(), every_ms) END,
        'wait', date_part('epoch', least(greatest(due_at_f9e98b38(j), now()), now() + interval '1 hour') - now()),
        'running', running,
        'dead', (SELECT token FROM leases WHERE id = running AND expires_at <= now()),
        'overdue', paused IS NULL AND NOT troubled AND now() > greatest(moved_at, done_until)
            + greatest(3 * every_ms * interval '1 millisecond', interval '2 minutes'))
    FROM jobs j WHERE name = ANY (p_names);
END $$;

-- Name: take_deliveries_f9e98b38(text, uuid, double precision, bigint); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.take_deliveries_f9e98b38(p_sink text, p_token uuid, p_seconds double precision, p_most bigint) RETURNS SETOF json
    LANGUAGE plpgsql
    SET search_path TO 'soloist'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET default_toast_compression TO 'lz4'
    AS $$
BEGIN
    IF is_paused_f9e98b38(p_sink) THEN
        RETURN;
    END IF;
    RETURN QUERY
    WITH taken AS (
        UPDATE outbox SET token = p_token, taken_until = now() + make_interval(secs => p_seconds), attempts = attempts + 1
        WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM outbox o
            WHERE sink = p_sink AND due_at <= now() AND taken_until <= now()
                AND (SELECT turn FROM outbox e
                     WHERE e.key = o.key AND e.sink = o.sink || '' AND e.turn < o.turn
                         AND (e.resolves OR o.resolves OR o.severity > 0)
                     ORDER BY e.turn LIMIT 1) IS NULL
            ORDER BY severity, due_at LIMIT p_most FOR UPDATE SKIP LOCKED))
        RETURNING alert, turn, attempts
    )
    SELECT to_json(delivery) FROM taken t, LATERAL (
        SELECT t.turn, t.attempts, date_part('epoch', now() - raised_at) AS age, id AS alert_id, key, status, name,
            subject, 'P' || severity AS severity, message, labels, raised_at
        FROM alerts WHERE id = t.alert LIMIT 1) delivery;
END $$;

-- Name: window_at_f9e98b38(timestamp with time zone, bigint); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.window_at_f9e98b38(p_time timestamp with time zone, p_every_ms bigint) RETURNS timestamp with time zone
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT date_bin(p_every_ms * interval '1 millisecond', p_time, '1970-01-01 00:00:00+00')
$$;

-- Name: window_end_f9e98b38(timestamp with time zone, bigint); Type: FUNCTION; Schema: soloist; Owner: -

CREATE FUNCTION soloist.window_end_f9e98b38(p_time timestamp with time zone, p_every_ms bigint) RETURNS timestamp with time zone
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT date_bin(p_every_ms * interval '1 millisecond', p_time + p_every_ms * interval '1 millisecond', '1970-01-01 00:00:00+00')
$$;

-- Name: alerts; Type: TABLE; Schema: soloist; Owner: -

CREATE TABLE soloist.alerts (
    id uuid NOT NULL,
    key uuid NOT NULL,
    raised_at timestamp with time zone NOT NULL,
    window_until timestamp with time zone,
    suppressed bigint DEFAULT 0 NOT NULL,
    severity smallint NOT NULL,
    status text NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    subject text NOT NULL,
    message text NOT NULL,
    labels jsonb
);

-- Name: apps; Type: TABLE; Schema: soloist; Owner: -

CREATE TABLE soloist.apps (
    id text NOT NULL COLLATE pg_catalog."C",
    slug text NOT NULL COLLATE pg_catalog."C",
    holder uuid,
    live uuid,
    previous uuid,
    sequence bigint,
    frozen jsonb
)
WITH (fillfactor='80');

-- Name: deliveries; Type: TABLE; Schema: soloist; Owner: -

CREATE TABLE soloist.deliveries (
    alert uuid NOT NULL,
    finished_at timestamp with time zone DEFAULT now() NOT NULL,
    attempts integer NOT NULL,
    sink text NOT NULL COLLATE pg_catalog."C",
    error text
);

-- Name: deployments; Type: TABLE; Schema: soloist; Owner: -

CREATE TABLE soloist.deployments (
    id uuid NOT NULL,
    created_at timestamp with time zone NOT NULL,
    started_at timestamp with time zone,
    finished_at timestamp with time zone,
    fence bigint,
    sequence bigint,
    replica uuid,
    rollback_of uuid,
    replaced_by uuid,
    names_slug boolean NOT NULL,
    app text NOT NULL COLLATE pg_catalog."C",
    slug text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    revision text,
    params jsonb NOT NULL,
    by text NOT NULL,
    cancelled_by text,
    url text,
    error text
)
WITH (autovacuum_vacuum_scale_factor='0.02');

-- Name: fences; Type: SEQUENCE; Schema: soloist; Owner: -

CREATE SEQUENCE soloist.fences
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

-- Name: idempotency_keys; Type: TABLE; Schema: soloist; Owner: -

CREATE TABLE soloist.idempotency_keys (
    app text NOT NULL COLLATE pg_catalog."C",
    by text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    fingerprint uuid NOT NULL,
    deployment uuid NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);

-- Name: incidents; Type: TABLE; Schema: soloist; Owner: -

CREATE TABLE soloist.incidents (
    key uuid NOT NULL,
    raised_at timestamp with time zone,
    source_start timestamp with time zone,
    source_end timestamp with time zone,
    resolved_at timestamp with time zone,
    resolved_by uuid,
    worst smallint,
    until timestamp with time zone[],
    held_by uuid[]
)
WITH (fillfactor='90');

-- Name: job_runs; Type: TABLE; Schema: soloist; Owner: -

CREATE TABLE soloist.job_runs (
    id uuid NOT NULL,
    turn bigint NOT NULL,
    job text NOT NULL COLLATE pg_catalog."C",
    window_start timestamp with time zone NOT NULL,
    window_end timestamp with time zone NOT NULL,
    status text NOT NULL,
    manual boolean DEFAULT false NOT NULL,
    replica uuid,
    replica_name text,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    finished_at timestamp with time zone,
    error text,
    output text DEFAULT ''::text NOT NULL,
    report jsonb
);

-- Name: job_runs_turn_seq; Type: SEQUENCE; Schema: soloist; Owner: -

ALTER TABLE soloist.job_runs ALTER COLUMN turn ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME soloist.job_runs_turn_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

-- Name: leases; Type: TABLE; Schema: soloist; Owner: -

CREATE TABLE soloist.leases (
    id uuid NOT NULL,
    token uuid NOT NULL,
    replica uuid,
    expires_at timestamp with time zone NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    cancel boolean DEFAULT false NOT NULL
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='2000', vacuum_truncate=off);

-- Name: logs; Type: TABLE; Schema: soloist; Owner: -

CREATE TABLE soloist.logs (
    deployment uuid NOT NULL,
    first_line bigint NOT NULL,
    last_line bigint NOT NULL,
    end_byte bigint NOT NULL,
    source_lines bigint NOT NULL,
    text text NOT NULL
);

-- Name: migrations; Type: TABLE; Schema: soloist; Owner: -

CREATE TABLE soloist.migrations (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now()
);

-- Name: outbox; Type: TABLE; Schema: soloist; Owner: -

CREATE TABLE soloist.outbox (
    key uuid NOT NULL,
    turn bigint NOT NULL,
    alert uuid NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL,
    taken_until timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    token uuid,
    attempts integer DEFAULT 0 NOT NULL,
    severity smallint NOT NULL,
    resolves boolean NOT NULL,
    sink text NOT NULL COLLATE pg_catalog."C",
    error text
)
WITH (fillfactor='45', autovacuum_vacuum_scale_factor='0.02', vacuum_truncate=off);

-- Name: outbox_turn_seq; Type: SEQUENCE; Schema: soloist; Owner: -

ALTER TABLE soloist.outbox ALTER COLUMN turn ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME soloist.outbox_turn_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

-- Name: replicas; Type: TABLE; Schema: soloist; Owner: -

CREATE TABLE soloist.replicas (
    id uuid NOT NULL,
    name text NOT NULL,
    version text NOT NULL,
    draining boolean NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL
);

-- Name: sink_pauses; Type: TABLE; Schema: soloist; Owner: -

CREATE TABLE soloist.sink_pauses (
    sink text NOT NULL COLLATE pg_catalog."C",
    until timestamp with time zone NOT NULL
);

-- Name: slugs; Type: TABLE; Schema: soloist; Owner: -

CREATE TABLE soloist.slugs (
    slug text NOT NULL COLLATE pg_catalog."C",
    app text NOT NULL COLLATE pg_catalog."C"
);

-- Name: workspaces; Type: TABLE; Schema: soloist; Owner: -

CREATE TABLE soloist.workspaces (
    id text NOT NULL COLLATE pg_catalog."C",
    sandbox_id text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    updated_at timestamp with time zone NOT NULL,
    CONSTRAINT workspaces_state_check CHECK ((state = ANY (ARRAY['running'::text, 'paused'::text, 'gone'::text])))
)
WITH (fillfactor='90');

-- Data for Name: alerts; Type: TABLE DATA; Schema: soloist; Owner: -

INSERT INTO soloist.alerts VALUES ('01a2e76a-a7c3-751f-9480-65efc4efa12e', '4d6f5375-68f9-2641-638e-1ac241c99c30', '2027-01-05 19:54:16.388015+00', '2027-01-05 20:09:16.388015+00', 0, 2, 'firing', 'publish_failed', 'shop/01a2e76a-a7a2-748a-9ea8-83ddf4704c32', 'The publish of shop did not go live. sh exited with status 1. Its output has the cause.', NULL);
INSERT INTO soloist.alerts VALUES ('01a2e76a-a8ff-7224-9411-e3eb88410e31', '85c30d15-51d4-ebe4-9f1d-9a915fe8ef2a', '2027-01-05 19:54:16.703912+00', NULL, 0, 1, 'resolved', 'disk_full', '', '', NULL);
INSERT INTO soloist.alerts VALUES ('01a2e76a-a8ea-74a2-a0c0-1137664c1147', '85c30d15-51d4-ebe4-9f1d-9a915fe8ef2a', '2027-01-05 19:54:16.683966+00', '2027-01-05 19:54:16.703912+00', 0, 1, 'firing', 'disk_full', '', '', NULL);
INSERT INTO soloist.alerts VALUES ('01a2e76a-a927-7553-9a4e-54594da8c1b9', 'ee371ff6-191a-62b7-191a-7671d8457b7a', '2027-01-05 19:54:16.745059+00', '2027-01-05 20:09:16.745059+00', 0, 2, 'firing', 'Down', 'host="a"', '', '{"host": "a", "alertname": "Down"}');
INSERT INTO soloist.alerts VALUES ('01a2e76a-a8ad-757d-be5b-2562ac5f06b3', '8349f6d5-dad7-5fff-c501-f197f12aa765', '2027-01-05 19:54:16.622869+00', '2027-01-06 19:54:16.622869+00', 2, 2, 'firing', 'low_credits', 'acme', '7 credits left', NULL);

-- Data for Name: apps; Type: TABLE DATA; Schema: soloist; Owner: -

INSERT INTO soloist.apps VALUES ('shop', 'store', NULL, '01a2e76a-a772-7151-b23c-f5263f92dec5', '01a2e76a-a729-72b3-b4c8-57483558015c', 1, NULL);
INSERT INTO soloist.apps VALUES ('blog', 'blog', '01a2e76a-a7f6-75bd-8b3e-54fe362f5bda', NULL, NULL, NULL, NULL);
INSERT INTO soloist.apps VALUES ('docs', 'docs', NULL, NULL, NULL, NULL, '{"at": "2027-01-05T19:54:16.584518+00:00", "by": "local", "reason": "An audit"}');
INSERT INTO soloist.apps VALUES ('wiki', 'wiki', '01a2e76a-a89a-7238-be01-ec1c330a1f2a', NULL, NULL, NULL, NULL);

-- Data for Name: deliveries; Type: TABLE DATA; Schema: soloist; Owner: -

INSERT INTO soloist.deliveries VALUES ('01a2e76a-a7c3-751f-9480-65efc4efa12e', '2027-01-05 19:54:16.405727+00', 1, 'log', NULL);
INSERT INTO soloist.deliveries VALUES ('01a2e76a-a8ad-757d-be5b-2562ac5f06b3', '2027-01-05 19:54:16.632717+00', 1, 'log', NULL);
INSERT INTO soloist.deliveries VALUES ('01a2e76a-a8ea-74a2-a0c0-1137664c1147', '2027-01-05 19:54:16.687494+00', 1, 'log', NULL);
INSERT INTO soloist.deliveries VALUES ('01a2e76a-a8ff-7224-9411-e3eb88410e31', '2027-01-05 19:54:16.713969+00', 1, 'log', NULL);
INSERT INTO soloist.deliveries VALUES ('01a2e76a-a927-7553-9a4e-54594da8c1b9', '2027-01-05 19:54:16.749604+00', 1, 'log', NULL);

-- Data for Name: deployments; Type: TABLE DATA; Schema: soloist; Owner: -

INSERT INTO soloist.deployments VALUES ('01a2e76a-a6f3-77c2-991c-f8fa16f56c28', '2027-01-05 19:54:16.186991+00', '2027-01-05 19:54:16.186991+00', '2027-01-05 19:54:16.213769+00', 1, 1, '01a2e76a-a59f-72f6-a7a9-3d26dd58df6d', NULL, NULL, false, 'shop', 'shop', 'succeeded', 'v1', '{"run": "echo one; echo é"}', 'local', NULL, NULL, NULL);
INSERT INTO soloist.deployments VALUES ('01a2e76a-a729-72b3-b4c8-57483558015c', '2027-01-05 19:54:16.2418+00', '2027-01-05 19:54:16.2418+00', '2027-01-05 19:54:16.272868+00', 2, NULL, '01a2e76a-a59f-72f6-a7a9-3d26dd58df6d', NULL, NULL, true, 'shop', 'store', 'succeeded', 'v2', '{"run": "seq 500; echo https://store.example.com >$SOLOIST_URL_FILE"}', 'local', NULL, 'https://store.example.com', NULL);
INSERT INTO soloist.deployments VALUES ('01a2e76a-a772-7151-b23c-f5263f92dec5', '2027-01-05 19:54:16.307845+00', '2027-01-05 19:54:16.307845+00', '2027-01-05 19:54:16.336805+00', 3, NULL, '01a2e76a-a59f-72f6-a7a9-3d26dd58df6d', '01a2e76a-a6f3-77c2-991c-f8fa16f56c28', NULL, false, 'shop', 'store', 'succeeded', 'v1', '{"run": "echo one; echo é"}', 'local', NULL, NULL, NULL);
INSERT INTO soloist.deployments VALUES ('01a2e76a-a7a2-748a-9ea8-83ddf4704c32', '2027-01-05 19:54:16.356629+00', '2027-01-05 19:54:16.356629+00', '2027-01-05 19:54:16.38858+00', 4, NULL, '01a2e76a-a59f-72f6-a7a9-3d26dd58df6d', NULL, NULL, false, 'shop', 'store', 'failed', 'v3', '{"run": "echo broken; false"}', 'local', NULL, NULL, 'sh exited with status 1. Its output has the cause.');
INSERT INTO soloist.deployments VALUES ('01a2e76a-a7f6-75bd-8b3e-54fe362f5bda', '2027-01-05 19:54:16.448684+00', '2027-01-05 19:54:16.448684+00', NULL, 5, NULL, '01a2e76a-a59f-72f6-a7a9-3d26dd58df6d', NULL, NULL, false, 'blog', 'blog', 'building', NULL, '{"run": "echo begun; sleep 600"}', 'local', NULL, NULL, NULL);
INSERT INTO soloist.deployments VALUES ('01a2e76a-a829-74c0-b0af-66effa8939bf', '2027-01-05 19:54:16.491382+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, 'blog', 'blog', 'next', 'next', '{"run": "echo next"}', 'local', NULL, NULL, NULL);
INSERT INTO soloist.deployments VALUES ('01a2e76a-a812-74e8-b5e0-f18ee00a9a0d', '2027-01-05 19:54:16.468124+00', NULL, '2027-01-05 19:54:16.494871+00', NULL, NULL, NULL, NULL, '01a2e76a-a829-74c0-b0af-66effa8939bf', false, 'blog', 'blog', 'superseded', 'superseded', '{}', 'local', NULL, NULL, NULL);
INSERT INTO soloist.deployments VALUES ('01a2e76a-a84e-7762-8f84-e97d3667856c', '2027-01-05 19:54:16.528673+00', NULL, '2027-01-05 19:54:16.566912+00', NULL, NULL, NULL, NULL, NULL, false, 'docs', 'docs', 'cancelled', 'cancelled', '{}', 'local', 'local', NULL, NULL);
INSERT INTO soloist.deployments VALUES ('01a2e76a-a89a-7238-be01-ec1c330a1f2a', '2027-01-05 19:54:16.604681+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, 'wiki', 'wiki', 'queued', 'waiting', '{}', 'local', NULL, NULL, NULL);

-- Data for Name: idempotency_keys; Type: TABLE DATA; Schema: soloist; Owner: -

INSERT INTO soloist.idempotency_keys VALUES ('shop', 'local', 'first', '48ad63f7-03c2-7e3c-e840-0b664718e53b', '01a2e76a-a6f3-77c2-991c-f8fa16f56c28', '2027-01-05 19:54:16.181338+00');
INSERT INTO soloist.idempotency_keys VALUES ('shop', 'local', '76e1f601-689a-462d-a57f-79987f876636', '314ee2cd-a8b1-0b54-6fab-ae52216f3570', '01a2e76a-a729-72b3-b4c8-57483558015c', '2027-01-05 19:54:16.234708+00');
INSERT INTO soloist.idempotency_keys VALUES ('shop', 'local', 'c17796d5-b111-4303-b0e4-0860d2c823a6', '4b2fc995-dd2d-50b3-83f7-bd326d5ecc2b', '01a2e76a-a772-7151-b23c-f5263f92dec5', '2027-01-05 19:54:16.307143+00');
INSERT INTO soloist.idempotency_keys VALUES ('shop', 'local', '5792eed9-4d29-4f63-93f3-7e681d9d532e', '6ea615c1-2874-6f70-4edd-f264d61f4e00', '01a2e76a-a7a2-748a-9ea8-83ddf4704c32', '2027-01-05 19:54:16.355463+00');
INSERT INTO soloist.idempotency_keys VALUES ('blog', 'local', 'd3b4b797-8b4a-4b7b-a60a-8572a371f996', 'bc532629-58df-2737-8c2e-e094d1402944', '01a2e76a-a7f6-75bd-8b3e-54fe362f5bda', '2027-01-05 19:54:16.439996+00');
INSERT INTO soloist.idempotency_keys VALUES ('blog', 'local', '36c70f4d-3712-43bb-be13-a68ebc0331c2', '8e9e1637-d5b4-f1af-7eb8-8a3310223ff8', '01a2e76a-a812-74e8-b5e0-f18ee00a9a0d', '2027-01-05 19:54:16.467264+00');
INSERT INTO soloist.idempotency_keys VALUES ('blog', 'local', 'd72d7c0b-2dca-4dd3-899b-3aa77ae9238e', 'ec69ac4f-aaa3-bd3d-f8e2-046b5c5a2085', '01a2e76a-a829-74c0-b0af-66effa8939bf', '2027-01-05 19:54:16.490271+00');
INSERT INTO soloist.idempotency_keys VALUES ('docs', 'local', '1e4f2fe0-4c6d-4f75-928c-e2b0ae7337d8', '773e40e4-1752-2b6c-1415-db942eae71d6', '01a2e76a-a84e-7762-8f84-e97d3667856c', '2027-01-05 19:54:16.52761+00');
INSERT INTO soloist.idempotency_keys VALUES ('wiki', 'local', 'ea84b331-1d71-4df9-bf4c-7a723a71dea1', '163990f7-c766-a773-1f49-5cee50f515db', '01a2e76a-a89a-7238-be01-ec1c330a1f2a', '2027-01-05 19:54:16.603604+00');

-- Data for Name: incidents; Type: TABLE DATA; Schema: soloist; Owner: -

INSERT INTO soloist.incidents VALUES ('4d6f5375-68f9-2641-638e-1ac241c99c30', '2027-01-05 19:54:16.388015+00', NULL, NULL, NULL, NULL, 2, '[2:2]={"2027-01-05 20:09:16.388015+00"}', '[2:2]={01a2e76a-a7c3-751f-9480-65efc4efa12e}');
INSERT INTO soloist.incidents VALUES ('8349f6d5-dad7-5fff-c501-f197f12aa765', '2027-01-05 19:54:16.622869+00', NULL, NULL, NULL, NULL, 2, '[2:2]={"2027-01-06 19:54:16.622869+00"}', '[2:2]={01a2e76a-a8ad-757d-be5b-2562ac5f06b3}');
INSERT INTO soloist.incidents VALUES ('85c30d15-51d4-ebe4-9f1d-9a915fe8ef2a', '2027-01-05 19:54:16.683966+00', NULL, '2027-01-05 19:54:16.703912+00', '2027-01-05 19:54:16.703912+00', '01a2e76a-a8ff-7224-9411-e3eb88410e31', NULL, NULL, NULL);
INSERT INTO soloist.incidents VALUES ('ee371ff6-191a-62b7-191a-7671d8457b7a', '2027-01-05 19:54:16.745059+00', '2026-01-01 00:00:00+00', NULL, NULL, NULL, 2, '[2:2]={"2027-01-05 20:09:16.745059+00"}', '[2:2]={01a2e76a-a927-7553-9a4e-54594da8c1b9}');

-- Data for Name: job_runs; Type: TABLE DATA; Schema: soloist; Owner: -

INSERT INTO soloist.job_runs OVERRIDING SYSTEM VALUE VALUES ('01a2e76a-a6ad-7521-8370-2676792d0170', 1, 'meter', '2027-01-05 19:00:00+00', '2027-01-05 20:00:00+00', 'running', false, '01a2e76a-a59f-72f6-a7a9-3d26dd58df6d', 'writer', '2027-01-05 19:54:16.110621+00', NULL, NULL, '', NULL);
INSERT INTO soloist.job_runs OVERRIDING SYSTEM VALUE VALUES ('01a2e76a-a6ae-7779-906d-50698563d984', 2, 'tidy', '2027-01-05 19:00:00+00', '2027-01-05 20:00:00+00', 'succeeded', false, '01a2e76a-a59f-72f6-a7a9-3d26dd58df6d', 'writer', '2027-01-05 19:54:16.11882+00', '2027-01-05 19:54:16.164522+00', NULL, 'tidied
', NULL);

-- Data for Name: jobs; Type: TABLE DATA; Schema: soloist; Owner: -

INSERT INTO soloist.jobs VALUES ('meter', 3600000, true, '2027-01-05 19:00:00+00', '01a2e76a-a6ad-7521-8370-2676792d0170', NULL, false, NULL, 0, false, '2027-01-05 19:54:16.024823+00', '2027-01-05 19:54:16.082144+00');
INSERT INTO soloist.jobs VALUES ('tidy', 3600000, false, '2027-01-05 20:00:00+00', NULL, NULL, false, '{"at": "2027-01-05T19:54:16.76321+00:00", "by": "local", "reason": "Not now"}', 0, false, '2027-01-05 19:54:16.163359+00', '2027-01-05 19:54:16.082144+00');

-- Data for Name: leases; Type: TABLE DATA; Schema: soloist; Owner: -

INSERT INTO soloist.leases VALUES ('01a2e76a-a6ad-7521-8370-2676792d0170', '6b8a479a-21f5-4ada-9290-f6c8258117ed', '01a2e76a-a59f-72f6-a7a9-3d26dd58df6d', '2027-01-05 19:55:01.110621+00', 'job', false);
INSERT INTO soloist.leases VALUES ('01a2e76a-a7f6-75bd-8b3e-54fe362f5bda', '7d306bc0-faae-4f2f-98c2-4229a8a1ca31', '01a2e76a-a59f-72f6-a7a9-3d26dd58df6d', '2027-01-05 19:59:16.439996+00', 'build', false);

-- Data for Name: logs; Type: TABLE DATA; Schema: soloist; Owner: -

INSERT INTO soloist.logs VALUES ('01a2e76a-a6f3-77c2-991c-f8fa16f56c28', 1, 2, 7, 0, 'one
é
');
INSERT INTO soloist.logs VALUES ('01a2e76a-a729-72b3-b4c8-57483558015c', 1, 500, 1892, 0, '1
2
3
4
5
6
7
8
9
10
11
12
13
14
15
16
17
18
19
20
21
22
23
24
25
26
27
28
29
30
31
32
33
34
35
36
37
38
39
40
41
42
43
44
45
46
47
48
49
50
51
52
53
54
55
56
57
58
59
60
61
62
63
64
65
66
67
68
69
70
71
72
73
74
75
76
77
78
79
80
81
82
83
84
85
86
87
88
89
90
91
92
93
94
95
96
97
98
99
100
101
102
103
104
105
106
107
108
109
110
111
112
113
114
115
116
117
118
119
120
121
122
123
124
125
126
127
128
129
130
131
132
133
134
135
136
137
138
139
140
141
142
143
144
145
146
147
148
149
150
151
152
153
154
155
156
157
158
159
160
161
162
163
164
165
166
167
168
169
170
171
172
173
174
175
176
177
178
179
180
181
182
183
184
185
186
187
188
189
190
191
192
193
194
195
196
197
198
199
200
201
202
203
204
205
206
207
208
209
210
211
212
213
214
215
216
217
218
219
220
221
222
223
224
225
226
227
228
229
230
231
232
233
234
235
236
237
238
239
240
241
242
243
244
245
246
247
248
249
250
251
252
253
254
255
256
257
258
259
260
261
262
263
264
265
266
267
268
269
270
271
272
273
274
275
276
277
278
279
280
281
282
283
284
285
286
287
288
289
290
291
292
293
294
295
296
297
298
299
300
301
302
303
304
305
306
307
308
309
310
311
312
313
314
315
316
317
318
319
320
321
322
323
324
325
326
327
328
329
330
331
332
333
334
335
336
337
338
339
340
341
342
343
344
345
346
347
348
349
350
351
352
353
354
355
356
357
358
359
360
361
362
363
364
365
366
367
368
369
370
371
372
373
374
375
376
377
378
379
380
381
382
383
384
385
386
387
388
389
390
391
392
393
394
395
396
397
398
399
400
401
402
403
404
405
406
407
408
409
410
411
412
413
414
415
416
417
418
419
420
421
422
423
424
425
426
427
428
429
430
431
432
433
434
435
436
437
438
439
440
441
442
443
444
445
446
447
448
449
450
451
452
453
454
455
456
457
458
459
460
461
462
463
464
465
466
467
468
469
470
471
472
473
474
475
476
477
478
479
480
481
482
483
484
485
486
487
488
489
490
491
492
493
494
495
496
497
498
499
500
');
INSERT INTO soloist.logs VALUES ('01a2e76a-a772-7151-b23c-f5263f92dec5', 1, 2, 7, 0, 'one
é
');
INSERT INTO soloist.logs VALUES ('01a2e76a-a7a2-748a-9ea8-83ddf4704c32', 1, 1, 7, 0, 'broken
');
INSERT INTO soloist.logs VALUES ('01a2e76a-a7f6-75bd-8b3e-54fe362f5bda', 1, 1, 6, 0, 'begun
');

-- Data for Name: migrations; Type: TABLE DATA; Schema: soloist; Owner: -

INSERT INTO soloist.migrations VALUES (1, '2027-01-05 19:54:15.890045+00');
INSERT INTO soloist.migrations VALUES (2, '2027-01-05 19:54:15.890045+00');
INSERT INTO soloist.migrations VALUES (3, '2027-01-05 19:54:15.890045+00');
INSERT INTO soloist.migrations VALUES (4, '2027-01-05 19:54:15.890045+00');

-- Data for Name: outbox; Type: TABLE DATA; Schema: soloist; Owner: -

INSERT INTO soloist.outbox OVERRIDING SYSTEM VALUE VALUES ('85c30d15-51d4-ebe4-9f1d-9a915fe8ef2a', 6, '01a2e76a-a8ff-7224-9411-e3eb88410e31', '2027-01-05 19:54:16.703912+00', '-infinity', NULL, 0, 1, true, 'ops', NULL);
INSERT INTO soloist.outbox OVERRIDING SYSTEM VALUE VALUES ('85c30d15-51d4-ebe4-9f1d-9a915fe8ef2a', 4, '01a2e76a-a8ea-74a2-a0c0-1137664c1147', '2027-01-05 19:54:19.909996+00', '-infinity', NULL, 3, 1, false, 'ops', 'error sending request: client error (Connect): tcp connect error: Connection refused (os error 111)');

-- Data for Name: replicas; Type: TABLE DATA; Schema: soloist; Owner: -

INSERT INTO soloist.replicas VALUES ('01a2e76a-a59f-72f6-a7a9-3d26dd58df6d', 'writer', '0.1.0', false, '2027-01-05 19:54:16.035153+00', '2027-01-05 19:54:20.051346+00');

-- Data for Name: sink_pauses; Type: TABLE DATA; Schema: soloist; Owner: -

INSERT INTO soloist.sink_pauses VALUES ('ops', '2027-01-05 19:55:18.911917+00');

-- Data for Name: slugs; Type: TABLE DATA; Schema: soloist; Owner: -

INSERT INTO soloist.slugs VALUES ('store', 'shop');
INSERT INTO soloist.slugs VALUES ('blog', 'blog');
INSERT INTO soloist.slugs VALUES ('docs', 'docs');
INSERT INTO soloist.slugs VALUES ('wiki', 'wiki');

-- Data for Name: workspaces; Type: TABLE DATA; Schema: soloist; Owner: -

INSERT INTO soloist.workspaces VALUES ('one', 's1', 'paused', '2027-01-05 19:54:16.783077+00');

-- Name: fences; Type: SEQUENCE SET; Schema: soloist; Owner: -

SELECT pg_catalog.setval('soloist.fences', 5, true);

-- Name: job_runs_turn_seq; Type: SEQUENCE SET; Schema: soloist; Owner: -

SELECT pg_catalog.setval('soloist.job_runs_turn_seq', 2, true);

-- Name: outbox_turn_seq; Type: SEQUENCE SET; Schema: soloist; Owner: -

SELECT pg_catalog.setval('soloist.outbox_turn_seq', 7, true);

-- Name: alerts alerts_pkey; Type: CONSTRAINT; Schema: soloist; Owner: -

ALTER TABLE ONLY soloist.alerts
    ADD CONSTRAINT alerts_pkey PRIMARY KEY (id);

-- Name: apps apps_pkey; Type: CONSTRAINT; Schema: soloist; Owner: -

ALTER TABLE ONLY soloist.apps
    ADD CONSTRAINT apps_pkey PRIMARY KEY (id);

-- Name: deliveries deliveries_pkey; Type: CONSTRAINT; Schema: soloist; Owner: -

ALTER TABLE ONLY soloist.deliveries
    ADD CONSTRAINT deliveries_pkey PRIMARY KEY (alert, sink);

-- Name: deployments deployments_pkey; Type: CONSTRAINT; Schema: soloist; Owner: -

ALTER TABLE ONLY soloist.deployments
    ADD CONSTRAINT deployments_pkey PRIMARY KEY (id);

-- Name: idempotency_keys idempotency_keys_pkey; Type: CONSTRAINT; Schema: soloist; Owner: -

ALTER TABLE ONLY soloist.idempotency_keys
    ADD CONSTRAINT idempotency_keys_pkey PRIMARY KEY (app, by, key);

-- Name: incidents incidents_pkey; Type: CONSTRAINT; Schema: soloist; Owner: -

ALTER TABLE ONLY soloist.incidents
    ADD CONSTRAINT incidents_pkey PRIMARY KEY (key);

-- Name: job_runs job_runs_pkey; Type: CONSTRAINT; Schema: soloist; Owner: -

ALTER TABLE ONLY soloist.job_runs
    ADD CONSTRAINT job_runs_pkey PRIMARY KEY (id);

-- Name: jobs jobs_pkey; Type: CONSTRAINT; Schema: soloist; Owner: -

ALTER TABLE ONLY soloist.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (name);

-- Name: leases leases_pkey; Type: CONSTRAINT; Schema: soloist; Owner: -

ALTER TABLE ONLY soloist.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (id);

-- Name: logs logs_pkey; Type: CONSTRAINT; Schema: soloist; Owner: -

ALTER TABLE ONLY soloist.logs
    ADD CONSTRAINT logs_pkey PRIMARY KEY (deployment, last_line);

-- Name: migrations migrations_pkey; Type: CONSTRAINT; Schema: soloist; Owner: -

ALTER TABLE ONLY soloist.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);

-- Name: outbox outbox_pkey; Type: CONSTRAINT; Schema: soloist; Owner: -

ALTER TABLE ONLY soloist.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (key, sink, turn);

-- Name: replicas replicas_pkey; Type: CONSTRAINT; Schema: soloist; Owner: -

ALTER TABLE ONLY soloist.replicas
    ADD CONSTRAINT replicas_pkey PRIMARY KEY (id);

-- Name: sink_pauses sink_pauses_pkey; Type: CONSTRAINT; Schema: soloist; Owner: -

ALTER TABLE ONLY soloist.sink_pauses
    ADD CONSTRAINT sink_pauses_pkey PRIMARY KEY (sink);

-- Name: slugs slugs_pkey; Type: CONSTRAINT; Schema: soloist; Owner: -

ALTER TABLE ONLY soloist.slugs
    ADD CONSTRAINT slugs_pkey PRIMARY KEY (slug);

-- Name: workspaces workspaces_pkey; Type: CONSTRAINT; Schema: soloist; Owner: -

ALTER TABLE ONLY soloist.workspaces
    ADD CONSTRAINT workspaces_pkey PRIMARY KEY (id);

-- Name: alerts_by_name; Type: INDEX; Schema: soloist; Owner: -

CREATE INDEX alerts_by_name ON soloist.alerts USING btree (name, id);

-- Name: deployments_history; Type: INDEX; Schema: soloist; Owner: -

CREATE INDEX deployments_history ON soloist.deployments USING btree (app, created_at);

-- Name: deployments_queue; Type: INDEX; Schema: soloist; Owner: -

CREATE INDEX deployments_queue ON soloist.deployments USING btree (created_at) WHERE (status = 'queued'::text);

-- Name: deployments_successor; Type: INDEX; Schema: soloist; Owner: -

CREATE INDEX deployments_successor ON soloist.deployments USING btree (app) WHERE (status = 'next'::text);

-- Name: idempotency_keys_age; Type: INDEX; Schema: soloist; Owner: -

CREATE INDEX idempotency_keys_age ON soloist.idempotency_keys USING btree (created_at);

-- Name: job_runs_history; Type: INDEX; Schema: soloist; Owner: -

CREATE INDEX job_runs_history ON soloist.job_runs USING btree (job, turn);

-- Name: outbox_due; Type: INDEX; Schema: soloist; Owner: -

CREATE INDEX outbox_due ON soloist.outbox USING btree (sink, severity, due_at);

-- Name: workspaces_by_sandbox; Type: INDEX; Schema: soloist; Owner: -

CREATE INDEX workspaces_by_sandbox ON soloist.workspaces USING btree (sandbox_id);

-- Name: logs logs_deployment_fkey; Type: FK CONSTRAINT; Schema: soloist; Owner: -

ALTER TABLE ONLY soloist.logs
    ADD CONSTRAINT logs_deployment_fkey FOREIGN KEY (deployment) REFERENCES soloist.deployments(id) ON DELETE CASCADE;

-- PostgreSQL database dump complete

