-- The directory has the same table, for the tools that are published.
CREATE TABLE site_tools (
    site TEXT NOT NULL,
    name TEXT NOT NULL,
    slug TEXT NOT NULL,
    account TEXT NOT NULL,
    keywords TEXT NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (site, name)
);
CREATE INDEX site_tools_by_slug ON site_tools (slug);
CREATE TABLE switched_off (site TEXT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (site, name));
CREATE TABLE site_sessions (origin TEXT PRIMARY KEY, sealed TEXT NOT NULL, expires_at INTEGER NOT NULL);
CREATE TABLE scopes (slug TEXT PRIMARY KEY, document TEXT NOT NULL);
-- For the runs that are not a browser's. Only the holder of the lease may change one.
ALTER TABLE runs ADD COLUMN idempotency_key TEXT;
ALTER TABLE runs ADD COLUMN holder TEXT;
ALTER TABLE runs ADD COLUMN leased_until INTEGER;
ALTER TABLE runs ADD COLUMN result_bytes INTEGER;
ALTER TABLE runs ADD COLUMN result TEXT;
CREATE UNIQUE INDEX runs_by_key ON runs (idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX runs_by_kind ON runs (kind, ended_at);
CREATE INDEX runs_with_results ON runs (ended_at, result_bytes) WHERE result_bytes IS NOT NULL;
