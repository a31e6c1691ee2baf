BEGIN TRANSACTION;
CREATE TABLE accounts (
  id TEXT PRIMARY KEY,
  email TEXT NOT NULL UNIQUE,
  password TEXT,
  -- The issuer and the subject of an OpenID Connect sign-in.
  subject TEXT UNIQUE,
  created_at INTEGER NOT NULL,
  -- A link to set how the account signs in is spent if it was made before this.
  login_set_at INTEGER NOT NULL
);
INSERT INTO "accounts" VALUES('owner','owner@example.com','$argon2id$v=19$m=19456,t=2,p=1$q8wZJYblLAgx4PtM3gpm4Q$d02ibDSpLSULy1f+H13sVFnM+5pI+L68PnMSmfoReBc',NULL,1801436400006,1801436400006);
INSERT INTO "accounts" VALUES('eb7a42b9e1c17b05','guest@example.com','$argon2id$v=19$m=19456,t=2,p=1$zDZBNdbPQKpH2CAy7jfVew$eHXOjPqcLFLp3kDpz52PV3EqTAyf1vNlJVps+BnkbkU',NULL,1801436400017,1801436400017);
CREATE TABLE attempts (subject TEXT PRIMARY KEY, count INTEGER NOT NULL, resets_at INTEGER NOT NULL);
INSERT INTO "attempts" VALUES('',2,1801436460005);
INSERT INTO "attempts" VALUES('Qpnhi748V2Vg6L42d13Q2fHaiz1nM7HRbkbZrO6qhHI',1,1801437300005);
INSERT INTO "attempts" VALUES('F16q4GdN7JQJgv-OmWc5CpEPywB4AXsqZbt9Bvn_E-E',1,1801437300016);
CREATE TABLE clients (
  id TEXT PRIMARY KEY,
  name TEXT NOT NULL,
  redirect_uris TEXT NOT NULL,
  secret_hash TEXT,
  fresh_until INTEGER NOT NULL,
  created_at INTEGER NOT NULL,
  used_at INTEGER
);
INSERT INTO "clients" VALUES('WcRreyhLcvTjOSIKaOMl-H_a7l6TTCVmejl5_iFYFMY','Test app','https://app.example/callback',NULL,0,1801436400021,1801436400026);
CREATE TABLE format (version INTEGER NOT NULL);
INSERT INTO "format" VALUES(2);
CREATE TABLE invites (hash TEXT PRIMARY KEY, note TEXT NOT NULL, expires_at INTEGER NOT NULL);
INSERT INTO "invites" VALUES('WnTc3UQ9-7NznFUbiU9EwLo8eqo4h6Uwh5IAUkGuDdM','A friend',1802041200044);
CREATE TABLE site_tools (
    site TEXT NOT NULL,
    name TEXT NOT NULL,
    slug TEXT NOT NULL,
    account TEXT NOT NULL,
    keywords TEXT NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (site, name)
);
INSERT INTO "site_tools" VALUES('localhost:8102','list','localhost_8102','owner','localhost:8102 list Directory listing for / / list latest all title url','{"tool":{"name":"list","kind":"list","title":"Directory listing for /","example":{},"signs_in":false,"is_personal":false,"method":{"records":{"procedure":{"start":"http://localhost:8102/","address":null,"moves":[]},"shown":{"place":{"html":{"path":[{"sign":"body"},{"sign":"ul"}],"tag":"li","class":null,"siblings":0,"heading":null}},"shape":{"types":["object"],"fields":[["title",{"types":["string"],"is_usual":true}],["url",{"types":["string"],"is_usual":true}]]},"steady":[],"miss":null,"most":14,"tells_of_more":false,"is_cut":false},"replay":{"chain":[{"number":0,"is_post":false,"origin":"http://localhost:8102/","path":[[{"text":""}]],"query":[],"headers":[["accept",[{"text":"text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"}]],["accept-language",[{"text":"en-US,en;q=0.9"}]],["referer",[{"text":"http://localhost:8102/"}]]],"body":"none","charset":null}],"reading":{"place":{"html":{"path":[{"sign":"body"},{"sign":"ul"}],"tag":"li","class":null,"siblings":0,"heading":null}},"shape":{"types":["object"],"fields":[["title",{"types":["string"],"is_usual":true}],["url",{"types":["string"],"is_usual":true}]]},"steady":[],"miss":null,"most":14,"tells_of_more":false,"is_cut":false},"paging":null}}}},"is_borrowed":false,"tasks":[]}');
CREATE TABLE task_slots (id TEXT PRIMARY KEY, expires_at INTEGER NOT NULL);
CREATE INDEX attempts_by_time ON attempts (resets_at);
CREATE INDEX unused_clients ON clients (created_at) WHERE used_at IS NULL;
CREATE INDEX site_tools_by_slug ON site_tools (slug);
COMMIT;
