CREATE TABLE jobs (
    name text COLLATE "C" PRIMARY KEY,
    every_ms bigint NOT NULL,
    catch_up boolean NOT NULL,
    done_until timestamptz NOT NULL, -- every window before this has run or was skipped
    running uuid,                    -- the claim
    retry_at timestamptz,
    requested boolean NOT NULL DEFAULT false,
    paused jsonb,
    failures int NOT NULL DEFAULT 0, -- in a row
    troubled boolean NOT NULL DEFAULT false, -- an alert about it is firing
    moved_at timestamptz NOT NULL DEFAULT now(), -- when it last ended a run well, or was resumed
    seen_at timestamptz NOT NULL DEFAULT now()   -- when a replica that knows it last said so
) WITH (fillfactor = 50);

CREATE TABLE job_runs (
    id uuid PRIMARY KEY,
    turn bigint GENERATED ALWAYS AS IDENTITY,
    job text COLLATE "C" NOT NULL,
    window_start timestamptz NOT NULL,
    window_end timestamptz NOT NULL,
    status text NOT NULL,
    manual boolean NOT NULL DEFAULT false,
    replica uuid,
    replica_name text,
    started_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz,
    error text,
    output text NOT NULL DEFAULT '',
    report jsonb
);
CREATE INDEX job_runs_history ON job_runs (job, turn);

CREATE TABLE workspaces (
    id text COLLATE "C" PRIMARY KEY,
    sandbox_id text COLLATE "C" NOT NULL,
    state text COLLATE "C" NOT NULL CHECK (state IN ('running', 'paused', 'gone')),
    updated_at timestamptz NOT NULL
) WITH (fillfactor = 90);
CREATE INDEX workspaces_by_sandbox ON workspaces (sandbox_id);
