-- Each deployment with its next chunks, from one snapshot, in order. A null p_after asks for no
-- lines, and a negative one counts from the end. A page is small, since a slow reader holds it in memory.
CREATE FUNCTION follow_vX(p_ids uuid[], p_after bigint[]) RETURNS SETOF json STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT (
        SELECT json_build_object('deployment', shown_deployment_vX(d), 'last', log.last, 'after', log.after, 'chunks', ARRAY(
            SELECT json_build_object('first', first_line, 'last', last_line, 'text', text) FROM (
                SELECT *, sum(octet_length(text)) OVER (ORDER BY last_line) - octet_length(text) AS before
                FROM logs WHERE deployment = d.id AND last_line > log.after ORDER BY last_line LIMIT 256) chunk
            WHERE before < 60000))
        FROM deployments d, LATERAL (
            SELECT last, CASE WHEN r.after < 0 THEN greatest(last + r.after, 0) ELSE r.after END AS after
            FROM (SELECT coalesce(max(last_line), 0) AS last FROM logs WHERE deployment = d.id) stored) log
        WHERE d.id = r.id)
    FROM unnest(p_ids, p_after) WITH ORDINALITY r (id, after, n) ORDER BY r.n;
END $$;
