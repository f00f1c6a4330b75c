-- Of several writes to one workspace, the last stands. Gives one row for each workspace.
CREATE FUNCTION put_workspaces_vX(p_ids text[], p_sandboxes text[], p_states text[], p_bys text[])
RETURNS TABLE (workspace text, at timestamptz) LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    WITH asked AS (
        SELECT * FROM unnest(p_ids, p_sandboxes, p_states) WITH ORDINALITY r (id, sandbox_id, state, turn)
    ), stored AS (
        INSERT INTO workspaces
        SELECT DISTINCT ON (id COLLATE "C") id COLLATE "C", sandbox_id, state, clock_timestamp()
        FROM asked ORDER BY id COLLATE "C", turn DESC
        ON CONFLICT (id) DO UPDATE SET sandbox_id = excluded.sandbox_id, state = excluded.state, updated_at = clock_timestamp()
        RETURNING id, updated_at
    ), written AS (
        INSERT INTO new_events (types, bys, data)
        SELECT array_agg('workspace.put'::text), p_bys, array_agg(
            to_jsonb((r.id, r.sandbox_id, r.state, times[array_position(ids, r.id)])::workspaces) ORDER BY turn)
        FROM asked r, (SELECT array_agg(id) AS ids, array_agg(updated_at) AS times FROM stored) s
    )
    SELECT * FROM stored;
END $$;

CREATE FUNCTION get_workspace_vX(p_id text) RETURNS SETOF json LANGUAGE sql AS $$
    SELECT to_json(w) FROM workspaces w WHERE id = p_id
$$;

CREATE FUNCTION delete_workspace_vX(p_id text, p_by text) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    v_deleted jsonb;
BEGIN
    DELETE FROM workspaces w WHERE id = p_id RETURNING to_jsonb(w) INTO v_deleted;
    PERFORM write_events_vX('workspace.deleted', p_by, NULL, ARRAY[v_deleted]) WHERE FOUND;
    RETURN v_deleted;
END $$;

CREATE FUNCTION list_workspaces_vX(p_after text, p_rows bigint) RETURNS SETOF json LANGUAGE sql AS $$
    SELECT to_json(w) FROM workspaces w WHERE id > p_after ORDER BY id LIMIT p_rows
$$;

CREATE FUNCTION clock_vX() RETURNS json LANGUAGE sql AS $$ SELECT to_json(clock_timestamp()) $$;

-- The next p_rows running or paused workspaces, as arrays.
CREATE FUNCTION live_workspaces_vX(p_after text, p_rows bigint, OUT ids text[], OUT sandboxes text[], OUT paused boolean[])
LANGUAGE sql AS $$
    SELECT coalesce(array_agg(id), '{}'), coalesce(array_agg(sandbox_id), '{}'), coalesce(array_agg(state = 'paused'), '{}')
    FROM (SELECT * FROM workspaces WHERE id > p_after AND state <> 'gone' ORDER BY id LIMIT p_rows) step
$$;

CREATE FUNCTION owners_vX(p_sandboxes text[]) RETURNS SETOF json LANGUAGE sql AS $$
    SELECT to_json(w) FROM workspaces w WHERE sandbox_id = ANY (p_sandboxes)
$$;

-- Writes under the run's lease, and leaves alone any row that is locked or was written since p_began. Gives those it changed.
CREATE FUNCTION correct_workspaces_vX(p_run uuid, p_token uuid, p_began timestamptz, p_ids text[], p_sandboxes text[], p_states text[])
RETURNS SETOF json LANGUAGE plpgsql AS $$
DECLARE
    v_changed jsonb[];
BEGIN
    PERFORM FROM leases WHERE id = p_run AND token = p_token FOR KEY SHARE;
    IF FOUND THEN
        WITH changed AS (
            UPDATE workspaces w SET state = r.state, updated_at = clock_timestamp()
            FROM unnest(p_ids, p_sandboxes, p_states) r (id, sandbox_id, state),
                LATERAL (SELECT id FROM workspaces WHERE id = r.id FOR UPDATE SKIP LOCKED) free
            -- `|| ''` keeps the planner off the index of sandbox ids, so that it finds each row by its id.
            WHERE w.id = free.id AND w.sandbox_id || '' = r.sandbox_id AND w.updated_at < p_began
            RETURNING to_jsonb(w) AS workspace
        )
        SELECT array_agg(workspace) INTO v_changed FROM changed;
        PERFORM write_events_vX('workspace.changed', 'soloist', NULL, v_changed);
        RETURN QUERY SELECT (workspace -> 'id')::json FROM unnest(v_changed) workspace;
    END IF;
END $$;
