-- The end of the names of the functions that the replica runs.
ALTER TABLE replicas ADD COLUMN functions text;

-- Set where a param's name has '-' or '.'. `params` then has '_' for those, since version 1 can read no others.
ALTER TABLE deployments ADD COLUMN exact_params jsonb;

-- The recipients who have a delivery already, for a sink that has several.
ALTER TABLE outbox ADD COLUMN reached jsonb;
-- It failed, but some recipient got it.
ALTER TABLE deliveries ADD COLUMN partial boolean NOT NULL DEFAULT false;

-- A delivery that waits behind another of its key can be deferred: it is due at infinity, out of every take's way.
-- Key and sink stand as one text, which no other index has, so that no plan can take another and walk the queue.
CREATE INDEX outbox_deferred ON outbox ((key::text || sink), turn) WHERE NOT isfinite(due_at);
CREATE INDEX outbox_resolves ON outbox ((key::text || sink), turn) WHERE resolves;

-- Makes deferred deliveries due when one before them has ended: the first of the key, and each P0 that waited
-- only for an ended resolve. It is a trigger so that it holds whichever version ends the delivery.
CREATE FUNCTION resume_deliveries() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    e record;
BEGIN
    IF (SELECT turn FROM outbox WHERE NOT isfinite(due_at) ORDER BY key::text || sink LIMIT 1) IS NULL THEN
        RETURN NULL;
    END IF;
    FOR e IN SELECT key::text || sink AS queue, bool_or(resolves) AS resolved FROM ended GROUP BY 1 LOOP
        UPDATE outbox SET due_at = now() WHERE ctid = (
            SELECT ctid FROM outbox WHERE key::text || sink = e.queue AND NOT isfinite(due_at) ORDER BY turn LIMIT 1);
        IF e.resolved THEN
            UPDATE outbox SET due_at = now()
            WHERE key::text || sink = e.queue AND NOT isfinite(due_at) AND severity + 0 = 0 AND turn < coalesce(
                (SELECT turn FROM outbox WHERE key::text || sink = e.queue AND resolves ORDER BY turn LIMIT 1),
                9223372036854775807);
        END IF;
    END LOOP;
    RETURN NULL;
END $$;
CREATE TRIGGER resume_deliveries AFTER DELETE ON outbox REFERENCING OLD TABLE AS ended
FOR EACH STATEMENT EXECUTE FUNCTION resume_deliveries();

-- These keys now belong to Soloist's own alerts alone, and a caller may have opened a window on one.
UPDATE incidents SET until = NULL WHERE key IN (
    SELECT key FROM alerts WHERE window_until > now() AND name IN ('publish_failed', 'publish_abandoned', 'build_stalled',
        'orchestrator_unreachable', 'store_unreachable', 'delivery_failed', 'job_in_trouble'));
