-- Windows are aligned to the epoch and read from this clock alone.
CREATE FUNCTION window_at_vX(p_time timestamptz, p_every_ms bigint) RETURNS timestamptz IMMUTABLE LANGUAGE sql AS $$
    SELECT date_bin(p_every_ms * interval '1 millisecond', p_time, '1970-01-01 00:00:00+00')
$$;

CREATE FUNCTION window_end_vX(p_time timestamptz, p_every_ms bigint) RETURNS timestamptz IMMUTABLE LANGUAGE sql AS $$
    SELECT date_bin(p_every_ms * interval '1 millisecond', p_time + p_every_ms * interval '1 millisecond', '1970-01-01 00:00:00+00')
$$;

-- When a job's next run may begin.
CREATE FUNCTION due_at_vX(j jobs) RETURNS timestamptz IMMUTABLE LANGUAGE sql AS $$
    SELECT CASE WHEN j.requested THEN '-infinity'
                WHEN j.paused IS NOT NULL THEN 'infinity'
                ELSE greatest(j.done_until, j.retry_at) END
$$;

-- A new job starts at the present window. Other replicas' jobs are left alone. False if a locked one was passed over.
CREATE FUNCTION register_jobs_vX(p_names text[], p_every_ms bigint[], p_catch_up boolean[]) RETURNS json LANGUAGE sql AS $$
    INSERT INTO jobs (name, every_ms, catch_up, done_until)
    SELECT name, every_ms, catch_up, window_at_vX(now(), every_ms)
    FROM unnest(p_names, p_every_ms, p_catch_up) r (name, every_ms, catch_up)
    WHERE NOT EXISTS (SELECT FROM jobs WHERE name = r.name COLLATE "C") ORDER BY name
    ON CONFLICT DO NOTHING;
    WITH registered AS (
        UPDATE jobs j SET every_ms = r.every_ms, catch_up = r.catch_up, seen_at = now(),
            -- A shorter interval holds from its next window on. A meter has covered the long one, and waits.
            done_until = CASE WHEN r.catch_up OR r.every_ms >= j.every_ms THEN j.done_until
                              ELSE least(j.done_until, window_end_vX(now(), r.every_ms)) END
        FROM unnest(p_names, p_every_ms, p_catch_up) r (name, every_ms, catch_up),
            LATERAL (SELECT name FROM jobs WHERE name = r.name COLLATE "C" FOR UPDATE SKIP LOCKED) free
        WHERE j.name = free.name
        RETURNING 1
    )
    SELECT to_json(count(*) = cardinality(p_names)) FROM registered;
$$;

CREATE FUNCTION read_schedules_vX(p_names text[]) RETURNS SETOF json STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT json_build_object(
        'name', name,
        'window', CASE WHEN catch_up THEN done_until ELSE window_at_vX(now(), every_ms) END,
        'wait', date_part('epoch', least(greatest(due_at_vX(j), now()), now() + interval '1 hour') - now()),
        'running', running,
        'expired', (SELECT token FROM leases WHERE id = running AND expires_at <= now()),
        'overdue', paused IS NULL AND NOT troubled AND now() > greatest(moved_at, done_until)
            + greatest(3 * every_ms * interval '1 millisecond', interval '2 minutes'))
    FROM jobs j WHERE name = ANY (p_names);
END $$;

-- Claims a job for its next window. The window claim and the mutex are this one condition.
CREATE FUNCTION begin_run_vX(p_job text, p_id uuid, p_token uuid, p_replica uuid, p_replica_name text, p_seconds float8)
RETURNS SETOF json LANGUAGE plpgsql AS $$
DECLARE
    j jobs;
    v_present timestamptz;
    v_start timestamptz;
    v_end timestamptz;
BEGIN
    UPDATE jobs SET running = p_id, requested = false
    WHERE name = p_job AND running IS NULL AND due_at_vX(jobs) <= now()
    RETURNING * INTO j;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    v_present := window_at_vX(now(), j.every_ms);
    -- After a change of interval the first window is short, so that none overlap.
    v_start := CASE WHEN j.done_until > now() THEN v_present
                    WHEN j.catch_up THEN j.done_until
                    ELSE greatest(v_present, j.done_until) END;
    -- A window that is run again keeps its bounds, and so its key.
    SELECT coalesce(max(window_start), v_start), coalesce(max(window_end), window_end_vX(v_start, j.every_ms))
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

-- Ends a run whose lease is still the given one. With p_if_expired, on a dead owner's behalf.
-- An abandoned run is done again, and so is a failed one of a job that catches up.
CREATE FUNCTION finish_run_vX(
    p_job text, p_id uuid, p_token uuid, p_if_expired boolean, p_status text, p_error text, p_output text,
    p_report jsonb, p_alert jsonb
) RETURNS void LANGUAGE plpgsql AS $$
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
                                                                       THEN window_end_vX(r.started_at, every_ms) END))
                          ELSE done_until END,
        retry_at = CASE WHEN p_status = 'failed' AND catch_up
                        THEN now() + least(2 ^ least(failures, 6) * 1000, every_ms) * interval '1 millisecond' END,
        requested = requested OR (r.manual AND p_status = 'abandoned'),
        failures = CASE WHEN v_good THEN 0 ELSE failures + 1 END,
        troubled = NOT v_good AND (troubled OR failures + 1 >= 3),
        moved_at = CASE WHEN v_good THEN now() ELSE moved_at END
    WHERE name = p_job;
    PERFORM write_job_event_vX('job.failed', 'soloist', p_job) WHERE NOT v_good;
    IF v_good AND j.troubled THEN
        PERFORM resolve_own_alert_vX(p_alert);
    ELSIF NOT v_good AND NOT j.troubled AND j.failures + 1 >= 3 THEN
        PERFORM record_own_alert_vX(p_alert);
    END IF;
END $$;

CREATE FUNCTION report_overdue_vX(p_job text, p_alert jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM jobs WHERE name = p_job FOR UPDATE;
    IF (SELECT (schedule ->> 'overdue')::boolean FROM read_schedules_vX(ARRAY[p_job]) schedule) THEN
        UPDATE jobs SET troubled = true WHERE name = p_job;
        PERFORM record_own_alert_vX(p_alert);
    END IF;
END $$;
