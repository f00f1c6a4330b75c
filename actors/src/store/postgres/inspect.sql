SELECT current_setting('server_version') AS version,
    current_setting('server_version_num')::int >= 140000 AS recent,
    current_setting('server_encoding') = 'UTF8' AS unicode,
    -- Neon commits to a quorum of other machines, and so runs with fsync off.
    (current_setting('fsync') = 'on' OR concat(current_setting('neon.tenant_id', true),
        current_setting('neon.timeline_id', true), current_setting('neon.safekeepers', true)) <> '')
        AND current_setting('synchronous_commit') <> 'off' AS durable,
    coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1),
             has_database_privilege(current_database(), 'CREATE')) AS may_create
