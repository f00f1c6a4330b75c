CREATE TABLE replicas (
    id uuid PRIMARY KEY,
    name text NOT NULL,
    version text NOT NULL,
    draining boolean NOT NULL,
    started_at timestamptz NOT NULL DEFAULT now(),
    seen_at timestamptz NOT NULL DEFAULT now()
);

-- One row for each running build or job run. It has no second index, so renewals stay in their page.
CREATE TABLE leases (
    id uuid PRIMARY KEY, -- of the deployment or the run
    token uuid NOT NULL, -- changes with the owner; every write under the lease names it
    replica uuid,        -- null once handed over
    expires_at timestamptz NOT NULL,
    kind text COLLATE "C" NOT NULL, -- build, remote or job
    cancel boolean NOT NULL DEFAULT false
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, vacuum_truncate = off);
