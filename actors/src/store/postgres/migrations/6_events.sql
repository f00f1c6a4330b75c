-- Events that have no position yet, one row for each statement. Its arrays run in parallel.
-- A deployment is kept as a row, which costs far less than JSON. So a later column of deployments can have no default.
CREATE TABLE new_events (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    types text[] NOT NULL,
    bys text[] NOT NULL,
    deployments deployments[],
    app text,    -- for events that hold no deployment
    data jsonb[] -- likewise
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000, vacuum_truncate = off);

-- The feed. Positions have no gaps, and times rise with them.
CREATE TABLE events (
    position bigint PRIMARY KEY,
    at timestamptz NOT NULL,
    type text COLLATE "C" NOT NULL,
    by text COLLATE "C" NOT NULL,
    app text COLLATE "C",
    deployment deployments,
    data jsonb
);
CREATE INDEX events_by_type ON events (type, position);
CREATE INDEX events_by_caller ON events (by, position);
CREATE INDEX events_by_app ON events (app, position);

-- One row: the last event that was pruned.
CREATE TABLE pruned_events (position bigint PRIMARY KEY, at timestamptz NOT NULL);
INSERT INTO pruned_events VALUES (0, 'epoch');

-- How far the feed has been put into the outbox for each sink.
CREATE TABLE sink_positions (sink text COLLATE "C" PRIMARY KEY, position bigint NOT NULL) WITH (fillfactor = 20);

-- The position of the event to deliver. Such a row has the severity 4, and an `alert` that names none.
ALTER TABLE outbox ADD COLUMN event bigint;
CREATE INDEX outbox_events ON outbox (event) WHERE event IS NOT NULL;
