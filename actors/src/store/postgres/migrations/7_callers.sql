-- A deployment that its caller runs has a row in leases from its acceptance on, of the kind `waiter` until it starts.
-- To start a build, version 1 must insert that very row, and so it cannot start one of these.
ALTER TABLE deployments
    ADD COLUMN runner text,  -- 'caller', or null for a replica
    ADD COLUMN lease text,   -- the length of the caller's lease, such as '300000ms'
    ADD COLUMN command text, -- what tells the caller's command from others
    ADD COLUMN overrides_freeze boolean,
    ADD COLUMN created_app boolean;

CREATE INDEX apps_frozen_until ON apps (id) WHERE frozen ->> 'until' IS NOT NULL;
