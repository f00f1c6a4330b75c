-- An episode lasts from a raise until the incident is resolved or lapses. Version 1 sets none of these.
ALTER TABLE incidents
    ADD COLUMN since timestamptz,       -- when the episode began
    ADD COLUMN severity smallint,       -- its gravest severity
    ADD COLUMN count bigint,            -- its raises
    ADD COLUMN repeats bigint[],        -- by severity: duplicates that the alert in held_by has not counted yet
    ADD COLUMN repeated_at timestamptz, -- the latest of them
    ADD COLUMN lasts interval,          -- how long after that it lapses, unless it has an end
    ADD COLUMN ends_at timestamptz,     -- the end that its sender gave last
    ADD COLUMN sender_end timestamptz,  -- the end in its sender's latest resolve
    ADD COLUMN told smallint,           -- the gravest severity that went out, or 4 for none; null where that is `worst`
    -- It ends no sooner than this, and is null once it has. A repeat leaves it alone, and so writes to no index.
    ADD COLUMN check_at timestamptz DEFAULT now();
CREATE INDEX incidents_to_check ON incidents (check_at) WHERE check_at IS NOT NULL;

-- A repeat with a new end writes only its incident. Its alert gets the count when it stops holding the window.
CREATE FUNCTION pass_repeats_on() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    UPDATE alerts SET suppressed = suppressed + OLD.repeats[severity] WHERE id = ANY (OLD.held_by) AND OLD.repeats[severity] > 0;
    UPDATE incidents SET repeats = NULL WHERE key = OLD.key;
    RETURN NULL;
END $$;
CREATE TRIGGER pass_repeats_on AFTER UPDATE OF held_by ON incidents FOR EACH ROW
WHEN (OLD.repeats IS NOT NULL AND OLD.held_by IS DISTINCT FROM NEW.held_by) EXECUTE FUNCTION pass_repeats_on();

-- Version 1 raises without setting repeated_at, and leaves the columns above as an earlier episode had them.
CREATE FUNCTION forget_episode() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    UPDATE incidents SET (severity, count, repeated_at, lasts, ends_at, told) = (NULL, NULL, NULL, NULL, NULL, NULL), check_at = now(),
        since = CASE WHEN OLD.worst IS NOT NULL AND OLD.check_at IS NOT NULL THEN since END
    WHERE key = NEW.key;
    RETURN NULL;
END $$;
CREATE TRIGGER forget_episode AFTER UPDATE OF raised_at ON incidents FOR EACH ROW
WHEN (NEW.repeated_at IS DISTINCT FROM NEW.raised_at) EXECUTE FUNCTION forget_episode();

-- Orders a list: 8 to 11 for firing, 4 to 7 for lapsed and 0 to 3 for resolved, each with the gravest highest.
CREATE FUNCTION incident_rank(worst smallint, severity smallint, check_at timestamptz) RETURNS int IMMUTABLE LANGUAGE sql
RETURN CASE WHEN worst IS NULL THEN 3 WHEN check_at IS NULL THEN 7 ELSE 11 END - coalesce(severity, worst, 3);
CREATE INDEX incidents_listed ON incidents (incident_rank(worst, severity, check_at), coalesce(since, raised_at), key)
WHERE raised_at IS NOT NULL;

-- One row: when a replica last came back from a time in which it may have missed repeats.
CREATE TABLE last_downtime (ended_at timestamptz NOT NULL);
INSERT INTO last_downtime VALUES (now());

CREATE TABLE silences (
    id uuid PRIMARY KEY,
    selector jsonb NOT NULL, -- name, subject, labels and matchers
    reason text NOT NULL,
    by text NOT NULL,
    on_behalf_of text,
    starts_at timestamptz NOT NULL,
    ends_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX silences_by_end ON silences (ends_at);

-- One row, which changes with every silence. It tells a statement that a replica's copy of them is out of date.
CREATE TABLE silences_version (version uuid NOT NULL);
INSERT INTO silences_version VALUES (gen_random_uuid());

-- The silenced alerts that may have to go out when their silence ends.
CREATE TABLE withheld (
    key uuid,
    severity smallint,
    alert uuid NOT NULL,
    silence uuid NOT NULL,
    until timestamptz NOT NULL,
    PRIMARY KEY (key, severity)
);
CREATE INDEX withheld_by_end ON withheld (until);
CREATE INDEX withheld_by_silence ON withheld (silence);

ALTER TABLE alerts ADD COLUMN silenced_by uuid;

-- Set when a failed delivery is sent again, since its 24 hours then begin anew.
ALTER TABLE outbox ADD COLUMN retried_at timestamptz;
CREATE INDEX deliveries_failed ON deliveries (sink, alert) WHERE error IS NOT NULL;
