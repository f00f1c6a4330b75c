CREATE TABLE apps (
    id text COLLATE "C" PRIMARY KEY,
    slug text COLLATE "C" NOT NULL,
    holder uuid, -- the claim
    live uuid,
    previous uuid,
    sequence bigint,
    frozen jsonb
) WITH (fillfactor = 80);

-- An app holds its present slug, and those that its holder and its successor ask for.
CREATE TABLE slugs (
    slug text COLLATE "C" PRIMARY KEY,
    app text COLLATE "C" NOT NULL
);

CREATE SEQUENCE fences;

CREATE TABLE deployments (
    id uuid PRIMARY KEY,
    created_at timestamptz NOT NULL,
    started_at timestamptz,
    finished_at timestamptz,
    fence bigint,
    sequence bigint,
    replica uuid,
    rollback_of uuid,
    replaced_by uuid,
    names_slug boolean NOT NULL,
    app text COLLATE "C" NOT NULL,
    slug text COLLATE "C" NOT NULL,
    -- 'queued' holds its app and waits for room. 'next' is the successor, shown as queued too.
    status text COLLATE "C" NOT NULL,
    revision text,
    params jsonb NOT NULL,
    by text NOT NULL,
    cancelled_by text,
    url text,
    error text
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX deployments_history ON deployments (app, created_at);
CREATE INDEX deployments_queue ON deployments (created_at) WHERE status = 'queued';
CREATE INDEX deployments_successor ON deployments (app) WHERE status = 'next';

CREATE TABLE idempotency_keys (
    app text COLLATE "C",
    by text COLLATE "C",
    key text COLLATE "C",
    fingerprint uuid NOT NULL,
    deployment uuid NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (app, by, key)
);
CREATE INDEX idempotency_keys_age ON idempotency_keys (created_at);

-- Runs of whole lines. Lines and bytes are counted as if nothing were cut from the middle.
CREATE TABLE logs (
    deployment uuid REFERENCES deployments ON DELETE CASCADE,
    first_line bigint NOT NULL,
    last_line bigint,
    end_byte bigint NOT NULL,
    source_lines bigint NOT NULL, -- how many of a remote orchestrator's lines were read by then
    text text NOT NULL,
    PRIMARY KEY (deployment, last_line)
);
