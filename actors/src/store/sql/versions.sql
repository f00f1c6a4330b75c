-- Drops the functions of those versions in p_suspects that no replica runs, and gives the other unused versions.
-- A replica's row outlasts a crash or a partition by a day. One that names no version may run any.
CREATE FUNCTION drop_versions_vX(p_own text, p_suspects text[]) RETURNS SETOF json LANGUAGE plpgsql AS $$
DECLARE
    v_schema oid := (SELECT oid FROM pg_namespace WHERE nspname = current_schema());
    v_version text;
    v_function regprocedure;
BEGIN
    -- The lock under which a starting replica looks for its functions.
    PERFORM pg_advisory_xact_lock(hashtextextended('soloist ' || current_schema(), 0));
    FOR v_version IN
        -- Every version has this function, which tells it from a user's own functions in the schema.
        SELECT right(proname, 9) FROM pg_proc WHERE pronamespace = v_schema AND proname ~ '^is_present_[0-9a-f]{8}$'
    LOOP
        CONTINUE WHEN v_version = p_own OR EXISTS (SELECT FROM replicas WHERE coalesce(functions, v_version) = v_version);
        IF v_version <> ALL (p_suspects) THEN
            RETURN NEXT to_json(v_version);
            CONTINUE;
        END IF;
        FOR v_function IN SELECT oid FROM pg_proc WHERE pronamespace = v_schema AND right(proname, 9) = v_version LOOP
            EXECUTE format('DROP FUNCTION %s', v_function);
        END LOOP;
    END LOOP;
END $$;
