SELECT current_setting('server_version') AS version,
    current_setting('server_version_num')::int >= 140000 AS recent,
    current_setting('server_encoding') = 'UTF8' AS unicode,
    current_setting('fsync') = 'on' AND current_setting('synchronous_commit') <> 'off' AS durable,
    coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1),
             has_database_privilege(current_database(), 'CREATE')) AS may_create
