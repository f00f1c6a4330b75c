-- Apps with ten finished deployments each, the last of them live and with a log; alerts, workspaces and job runs.
CREATE FUNCTION seeded_id(n bigint) RETURNS uuid IMMUTABLE LANGUAGE sql AS $$
    SELECT ('00000000000070008000' || lpad(to_hex(n), 12, '0'))::uuid
$$;
INSERT INTO apps (id, slug, live, previous)
SELECT 'app-' || n, 'app-' || n, seeded_id(n * 10 + 9), seeded_id(n * 10 + 8) FROM generate_series(1, :apps) n;
INSERT INTO slugs SELECT slug, id FROM apps;
INSERT INTO deployments (id, app, slug, names_slug, status, revision, params, by, url, fence, created_at, started_at, finished_at)
SELECT seeded_id(n), 'app-' || n / 10, 'app-' || n / 10, false, 'succeeded', to_hex(n * 2654435761), '{}', 'ci',
    'https://app-' || n / 10 || '.example.com', n, at, at, at
FROM (SELECT generate_series(10, :apps * 10 + 9) AS n) series, LATERAL (SELECT now() - interval '1 day' + n * interval '1 ms' AS at) times;
INSERT INTO logs SELECT live, 1, 10, 200, 0, repeat(E'a line of the build\n', 10) FROM apps;
SELECT setval('fences', :apps * 11);

INSERT INTO alerts (id, key, raised_at, severity, status, name, subject, message)
SELECT seeded_id(n), md5(n::text)::uuid, now(), 2, 'firing', 'kind-' || n % 100, 'account-' || n, 'It is low.' FROM generate_series(1, :apps) n;
INSERT INTO incidents (key, raised_at, worst) SELECT key, now(), 2 FROM alerts;
INSERT INTO deliveries (alert, sink, attempts) SELECT id, 'ops', 1 FROM alerts;
INSERT INTO workspaces SELECT 'workspace-' || n, 'sandbox-' || n, 'running', now() FROM generate_series(1, :apps) n;
INSERT INTO jobs (name, every_ms, catch_up, done_until) VALUES ('meter', 60000, true, now());
INSERT INTO job_runs (id, job, window_start, window_end, status) SELECT seeded_id(n), 'meter', now(), now(), 'succeeded' FROM generate_series(1, 43200) n;
