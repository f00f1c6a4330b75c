-- Commits a write. With p_needs_space, one that cannot fit into the files that are there.
CREATE FUNCTION probe_vX(p_needs_space boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_table text := 'probe_' || pg_backend_pid();
BEGIN
    UPDATE migrations SET applied_at = applied_at
    WHERE version = (SELECT version FROM migrations LIMIT 1 FOR UPDATE SKIP LOCKED);
    IF p_needs_space THEN
        EXECUTE format('CREATE TABLE %I AS SELECT generate_series(1, 20000)', v_table);
        EXECUTE format('DROP TABLE %I', v_table);
    END IF;
END $$;
