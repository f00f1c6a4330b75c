-- Both locks at once, and never waiting long with one of them held: running replicas must meet no deadlock.
DO $$
BEGIN
    LOOP
        BEGIN
            SET LOCAL lock_timeout = '100ms';
            LOCK apps, deployments;
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            PERFORM pg_sleep(0.1);
        END;
    END LOOP;
    SET LOCAL lock_timeout = DEFAULT;
END $$;

-- A deployment that its caller runs has a row in leases from its acceptance on, of the kind `waiter` until it starts.
-- To start a build, version 1 must insert that very row, and so it cannot start one of these.
ALTER TABLE deployments
    ADD COLUMN runner text,  -- 'caller', or null for a replica
    ADD COLUMN lease text,   -- the length of the caller's lease, such as '300000ms'
    ADD COLUMN command text, -- what tells the caller's command from others
    ADD COLUMN overrides_freeze boolean,
    ADD COLUMN created_app boolean;

CREATE INDEX apps_frozen_until ON apps (id) WHERE frozen ->> 'until' IS NOT NULL;
