-- All jobs, or the named one.
CREATE FUNCTION list_jobs_vX(p_name text) RETURNS SETOF json LANGUAGE sql AS $$
    SELECT json_build_object('name', name, 'every', every_ms || 'ms', 'catch_up', catch_up, 'paused', paused,
        'requested', requested, 'failures', failures, 'next_window', done_until,
        'lag_seconds', greatest(date_part('epoch', now() - done_until), 0),
        'last_run', (SELECT r FROM job_runs r WHERE job = j.name ORDER BY turn DESC LIMIT 1))
    FROM jobs j WHERE name = coalesce(p_name, name) ORDER BY name
$$;

-- Null when the job is unknown.
CREATE FUNCTION list_runs_vX(p_job text, p_before bigint, p_rows bigint) RETURNS json STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT to_json(ARRAY(SELECT r FROM job_runs r WHERE job = p_job AND turn < p_before ORDER BY turn DESC LIMIT p_rows))
            FROM jobs WHERE name = p_job);
END $$;

CREATE FUNCTION write_job_event_vX(p_type text, p_by text, p_job text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM write_events_vX(p_type, p_by, NULL, ARRAY(SELECT list_jobs_vX(p_job)::jsonb));
END $$;

CREATE FUNCTION request_run_vX(p_job text, p_by text) RETURNS SETOF json LANGUAGE plpgsql AS $$
BEGIN
    UPDATE jobs SET requested = true WHERE name = p_job;
    PERFORM write_job_event_vX('job.requested', p_by, p_job) WHERE FOUND;
    RETURN QUERY SELECT list_jobs_vX(p_job);
END $$;

CREATE FUNCTION pause_job_vX(p_job text, p_by text, p_reason text) RETURNS SETOF json LANGUAGE plpgsql AS $$
BEGIN
    UPDATE jobs SET paused = jsonb_build_object('by', p_by, 'reason', p_reason, 'at', now()) WHERE name = p_job;
    PERFORM write_job_event_vX('job.paused', p_by, p_job) WHERE FOUND;
    RETURN QUERY SELECT list_jobs_vX(p_job);
END $$;

CREATE FUNCTION resume_job_vX(p_job text, p_by text) RETURNS SETOF json LANGUAGE plpgsql AS $$
BEGIN
    UPDATE jobs SET paused = NULL, moved_at = now() WHERE name = p_job AND paused IS NOT NULL;
    PERFORM write_job_event_vX('job.resumed', p_by, p_job) WHERE FOUND;
    RETURN QUERY SELECT list_jobs_vX(p_job);
END $$;

-- Also forgets jobs that have not been seen for the whole retention.
CREATE FUNCTION prune_runs_vX(p_after uuid, p_seconds float8) RETURNS uuid LANGUAGE plpgsql AS $$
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
    RETURN NULL;
END $$;
