ALTER TABLE deployments
    ADD COLUMN tenant text, -- null where it is the same as `by`
    ADD COLUMN on_behalf_of text,
    ADD COLUMN cancelled_on_behalf_of text;
-- `|| ''` gives it a condition that no other index has, so that no plan can take one for the other and sort the queue.
CREATE INDEX deployments_tenant_queue ON deployments ((coalesce(tenant, by) COLLATE "C"), created_at)
WHERE status || '' = 'queued' AND runner IS NULL;

-- Set for a build that takes one of a replica's places.
ALTER TABLE leases ADD COLUMN tenant text;

-- One row: the tenant that got the latest place. Its lock lets one replica at a time give places out.
CREATE TABLE last_served (tenant text COLLATE "C" NOT NULL) WITH (fillfactor = 10);
INSERT INTO last_served VALUES ('');

CREATE TABLE tokens (
    id uuid PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    hash text NOT NULL, -- SHA-256 of the secret, in hex
    role text NOT NULL,
    apps text[],
    slugs text[],
    tenant text,
    parent uuid, -- the token that made it, unless that is a configured one
    limited_by text, -- the first of its makers that has limits: that token's id, or the name of a configured one
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz,
    last_used_at timestamptz
) WITH (fillfactor = 90);
CREATE INDEX tokens_by_parent ON tokens (parent) WHERE parent IS NOT NULL;
CREATE INDEX tokens_by_limited_maker ON tokens (limited_by) WHERE limited_by IS NOT NULL;
CREATE INDEX tokens_by_expiry ON tokens (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX tokens_by_tenant ON tokens (tenant) WHERE tenant IS NOT NULL;
CREATE INDEX tokens_by_app ON tokens ((apps[1] COLLATE "C")) WHERE apps IS NOT NULL;
