BEGIN TRANSACTION;
CREATE TABLE format (version INTEGER NOT NULL);
INSERT INTO "format" VALUES(2);
CREATE TABLE grants (
  id TEXT PRIMARY KEY,
  client_id TEXT NOT NULL,
  client_name TEXT NOT NULL,
  redirect_uri TEXT NOT NULL,
  scope TEXT NOT NULL,
  challenge TEXT NOT NULL,
  code_hash TEXT NOT NULL UNIQUE,
  -- Of the current refresh token, or 0 until the code is spent.
  generation INTEGER NOT NULL,
  created_at INTEGER NOT NULL,
  used_at INTEGER,
  expires_at INTEGER NOT NULL
);
INSERT INTO "grants" VALUES('c791026ad45206a7','WcRreyhLcvTjOSIKaOMl-H_a7l6TTCVmejl5_iFYFMY','Test app','https://app.example/callback','read','AKaopYQ563pi9GQf83eEMKvsNOZCHLRRNarAWfXnrnQ','zsvKos-2DpY2LINmhQWQxOI3vOLdffy42hjzI-B-Zls',1,1801436400025,1801436400028,1809212400028);
CREATE TABLE keys (
  hash TEXT PRIMARY KEY,
  name TEXT NOT NULL,
  ending TEXT NOT NULL,
  scope TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  used_at INTEGER
);
INSERT INTO "keys" VALUES('gN2Ov5OY4DJ-EDK2RJr0z2HwV9kYr6UNGgz5s7cD_jI','Laptop','ftJ4','read',1801436400037,NULL);
CREATE TABLE leases (id TEXT PRIMARY KEY, expires_at INTEGER NOT NULL);
CREATE TABLE login_requests (hash TEXT PRIMARY KEY, origin TEXT NOT NULL, expires_at INTEGER NOT NULL);
CREATE TABLE own_node (url TEXT NOT NULL, sealed_secret TEXT NOT NULL);
CREATE TABLE paused_tasks (id TEXT PRIMARY KEY, document TEXT NOT NULL, expires_at INTEGER NOT NULL);
CREATE TABLE profile (disabled_at INTEGER, calls INTEGER, at_once INTEGER, run_seconds INTEGER);
INSERT INTO "profile" VALUES(NULL,7,NULL,NULL);
CREATE TABLE rotations (grant_id TEXT NOT NULL, generation INTEGER NOT NULL, expires_at INTEGER NOT NULL);
CREATE TABLE runs (
  id TEXT PRIMARY KEY,
  kind TEXT NOT NULL,
  runtime_id TEXT,
  started_at INTEGER NOT NULL,
  ended_at INTEGER,
  document TEXT NOT NULL
, idempotency_key TEXT, holder TEXT, leased_until INTEGER, result_bytes INTEGER, result TEXT);
CREATE TABLE runtimes (id TEXT PRIMARY KEY, created_at INTEGER NOT NULL, document TEXT NOT NULL);
CREATE TABLE scopes (slug TEXT PRIMARY KEY, document TEXT NOT NULL);
CREATE TABLE secrets (origin TEXT NOT NULL, name TEXT NOT NULL, sealed TEXT NOT NULL, PRIMARY KEY (origin, name));
CREATE TABLE sessions (hash TEXT PRIMARY KEY, expires_at INTEGER NOT NULL);
INSERT INTO "sessions" VALUES('fg4rSUMlu_zHLHcfS93sOsF57hYI5h_Ae-N1NOTH_oc',1802646000019);
CREATE TABLE site_sessions (origin TEXT PRIMARY KEY, sealed TEXT NOT NULL, expires_at INTEGER NOT NULL);
CREATE TABLE site_tools (
    site TEXT NOT NULL,
    name TEXT NOT NULL,
    slug TEXT NOT NULL,
    account TEXT NOT NULL,
    keywords TEXT NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (site, name)
);
CREATE TABLE switched_off (site TEXT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (site, name));
CREATE TABLE usage (day INTEGER NOT NULL, tool TEXT NOT NULL, calls INTEGER NOT NULL, PRIMARY KEY (day, tool));
INSERT INTO "usage" VALUES(20849,'map',1);
CREATE INDEX site_tools_by_slug ON site_tools (slug);
CREATE UNIQUE INDEX runs_by_key ON runs (idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX runs_by_kind ON runs (kind, ended_at);
CREATE INDEX runs_with_results ON runs (ended_at, result_bytes) WHERE result_bytes IS NOT NULL;
COMMIT;
