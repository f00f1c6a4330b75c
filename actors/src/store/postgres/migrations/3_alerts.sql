-- One row for each name and subject. Its lock orders their alerts and resolves.
CREATE TABLE incidents (
    key uuid PRIMARY KEY,
    raised_at timestamptz,
    source_start timestamptz, -- when the sender says that the latest firing began
    source_end timestamptz,   -- and that the latest resolved one ended
    resolved_at timestamptz,
    resolved_by uuid,
    worst smallint,           -- the gravest severity since the last resolve; null when resolved
    until timestamptz[],      -- by severity: the end of the window
    held_by uuid[]            -- by severity: the alert that opened it
) WITH (fillfactor = 90);

CREATE TABLE alerts (
    id uuid PRIMARY KEY,
    key uuid NOT NULL,
    raised_at timestamptz NOT NULL,
    window_until timestamptz,
    suppressed bigint NOT NULL DEFAULT 0,
    severity smallint NOT NULL,
    status text NOT NULL, -- firing or resolved
    name text COLLATE "C" NOT NULL,
    subject text NOT NULL,
    message text NOT NULL,
    labels jsonb
);
CREATE INDEX alerts_by_name ON alerts (name, id);

-- Deliveries still to make.
CREATE TABLE outbox (
    key uuid,
    turn bigint GENERATED ALWAYS AS IDENTITY,
    alert uuid NOT NULL,
    due_at timestamptz NOT NULL DEFAULT now(),
    taken_until timestamptz NOT NULL DEFAULT '-infinity',
    token uuid,
    attempts int NOT NULL DEFAULT 0,
    severity smallint NOT NULL,
    resolves boolean NOT NULL,
    sink text COLLATE "C",
    error text,
    PRIMARY KEY (key, sink, turn)
) WITH (fillfactor = 45, autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = off);
CREATE INDEX outbox_due ON outbox (sink, severity, due_at);

-- Deliveries that have ended.
CREATE TABLE deliveries (
    alert uuid,
    finished_at timestamptz NOT NULL DEFAULT now(),
    attempts int NOT NULL,
    sink text COLLATE "C",
    error text, -- null when delivered
    PRIMARY KEY (alert, sink)
);

-- A sink's Retry-After, which binds every replica.
CREATE TABLE sink_pauses (
    sink text COLLATE "C" PRIMARY KEY,
    until timestamptz NOT NULL
);
