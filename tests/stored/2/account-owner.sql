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
CREATE TABLE keys (
  hash TEXT PRIMARY KEY,
  name TEXT NOT NULL,
  ending TEXT NOT NULL,
  scope TEXT NOT NULL,
  created_at INTEGER NOT NULL,
  used_at INTEGER
);
CREATE TABLE leases (id TEXT PRIMARY KEY, expires_at INTEGER NOT NULL);
CREATE TABLE login_requests (hash TEXT PRIMARY KEY, origin TEXT NOT NULL, expires_at INTEGER NOT NULL);
CREATE TABLE own_node (url TEXT NOT NULL, sealed_secret TEXT NOT NULL);
INSERT INTO "own_node" VALUES('https://node.example/','aa50faa7.KdMQXtw6ShCB-OhN1tQX2MVct2UgDpWFjGqxFWEdodvRaUpA5jtu0PlTu1sxJFauyc1LjhM');
CREATE TABLE paused_tasks (id TEXT PRIMARY KEY, document TEXT NOT NULL, expires_at INTEGER NOT NULL);
CREATE TABLE profile (disabled_at INTEGER, calls INTEGER, at_once INTEGER, run_seconds INTEGER);
INSERT INTO "profile" VALUES(NULL,NULL,NULL,NULL);
CREATE TABLE rotations (grant_id TEXT NOT NULL, generation INTEGER NOT NULL, expires_at INTEGER NOT NULL);
CREATE TABLE runs (
  id TEXT PRIMARY KEY,
  kind TEXT NOT NULL,
  runtime_id TEXT,
  started_at INTEGER NOT NULL,
  ended_at INTEGER,
  document TEXT NOT NULL
, idempotency_key TEXT, holder TEXT, leased_until INTEGER, result_bytes INTEGER, result TEXT);
INSERT INTO "runs" VALUES('run_owner_6d017cb3402745e9','browser','rt_f3cb56f9c77aadf4',1799075867360,1799075871360,'{"id":"run_owner_6d017cb3402745e9","runtime":"rt_f3cb56f9c77aadf4","place":"embedded","has_webmcp":true,"records_screen":false,"started_at":1799075867360,"state":{"ending":["idle",1799075871360],"usage":{"seconds":4,"navigations":0,"pageCalls":0,"cdpCommands":0,"webDriverCommands":0,"downloadedBytes":0}}}',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "runs" VALUES('lrun_163c9f5e9161abcb','task',NULL,1799097122461,NULL,'{"view":{"runId":"lrun_163c9f5e9161abcb","status":"input_required","capabilityId":"my.localhost_8102.get_cli","result":null,"error":null,"via":null,"verified":false,"cost":{"calls":0,"browserMs":0,"inference":0},"phase":"waiting","stateRevision":2,"requirements":[{"id":"req_1","revision":1,"kind":"data","reason":"The tool needs this input.","affectedAction":"id","schema":{"type":"string"},"options":[],"held":[],"expiration":"2027-01-04T22:12:02.462Z","state":"open"}],"knownEffects":[],"evidenceRefs":[],"routingExplanation":"The tool was named.","events":[{"at":"2027-01-04T21:12:02.460Z","status":"accepted","phase":"queued"},{"at":"2027-01-04T21:12:02.462Z","status":"input_required","phase":"waiting"}]},"wish":{"capability":"my.localhost_8102.get_cli","task":null,"targetUrl":null,"input":{},"interactionMode":"interactive","allowedDestinations":null,"budget":null},"fingerprint":"nUZVjyG0xLmrLAp51W52HBP-PHSaXowN3txjFB4h9sA","apps":null,"stage":"routing","takeovers":0}',NULL,NULL,NULL,NULL,NULL);
CREATE TABLE runtimes (id TEXT PRIMARY KEY, created_at INTEGER NOT NULL, document TEXT NOT NULL);
INSERT INTO "runtimes" VALUES('rt_f3cb56f9c77aadf4',1799075867359,'{"id":"rt_f3cb56f9c77aadf4","name":"Shopper","has_profile":true,"home":"embedded","records_screen":false,"idle_seconds":300,"total_seconds":3600,"metadata":{},"created_at":1799075867359}');
CREATE TABLE scopes (slug TEXT PRIMARY KEY, document TEXT NOT NULL);
INSERT INTO "scopes" VALUES('reading','{"apps":["localhost:8102"],"core":["run_only"]}');
CREATE TABLE secrets (origin TEXT NOT NULL, name TEXT NOT NULL, sealed TEXT NOT NULL, PRIMARY KEY (origin, name));
CREATE TABLE sessions (hash TEXT PRIMARY KEY, expires_at INTEGER NOT NULL);
INSERT INTO "sessions" VALUES('VL0V1Sdk321lEIbOHn82gJfzUOR5gKaOqSgaVDynu9M',1802646000008);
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
INSERT INTO "site_tools" VALUES('localhost:8102','read_page','localhost_8102','owner','localhost:8102 read_page Directory listing for / / read page ','{"tool":{"name":"read_page","kind":"read_page","title":"Directory listing for /","example":{"path":"/"},"signs_in":false,"is_personal":false,"method":{"page":{"origin":"http://localhost:8102/","kinds":[],"differing":[755400709]}}},"is_borrowed":false,"tasks":[]}');
INSERT INTO "site_tools" VALUES('localhost:8102','list','localhost_8102','owner','localhost:8102 list Directory listing for / / list latest all title url','{"tool":{"name":"list","kind":"list","title":"Directory listing for /","example":{},"signs_in":false,"is_personal":false,"method":{"records":{"procedure":{"start":"http://localhost:8102/","address":null,"moves":[]},"shown":{"place":{"html":{"path":[{"sign":"body"},{"sign":"ul"}],"tag":"li","class":null,"siblings":0,"heading":null}},"shape":{"types":["object"],"fields":[["title",{"types":["string"],"is_usual":true}],["url",{"types":["string"],"is_usual":true}]]},"steady":[],"miss":null,"most":14,"tells_of_more":false,"is_cut":false},"replay":{"chain":[{"number":0,"is_post":false,"origin":"http://localhost:8102/","path":[[{"text":""}]],"query":[],"headers":[["accept",[{"text":"text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"}]],["accept-language",[{"text":"en-US,en;q=0.9"}]],["referer",[{"text":"http://localhost:8102/"}]]],"body":"none","charset":null}],"reading":{"place":{"html":{"path":[{"sign":"body"},{"sign":"ul"}],"tag":"li","class":null,"siblings":0,"heading":null}},"shape":{"types":["object"],"fields":[["title",{"types":["string"],"is_usual":true}],["url",{"types":["string"],"is_usual":true}]]},"steady":[],"miss":null,"most":14,"tells_of_more":false,"is_cut":false},"paging":null}}}},"is_borrowed":false,"tasks":[]}');
INSERT INTO "site_tools" VALUES('localhost:8102','list_cli','localhost_8102','owner','localhost:8102 list_cli Directory listing for /cli/ /cli/ list latest all title url','{"tool":{"name":"list_cli","kind":"list","title":"Directory listing for /cli/","example":{},"signs_in":false,"is_personal":false,"method":{"records":{"procedure":{"start":"http://localhost:8102/cli/","address":null,"moves":[]},"shown":{"place":{"html":{"path":[{"sign":"body"},{"sign":"ul"}],"tag":"li","class":null,"siblings":0,"heading":null}},"shape":{"types":["object"],"fields":[["title",{"types":["string"],"is_usual":true}],["url",{"types":["string"],"is_usual":true}]]},"steady":[],"miss":null,"most":16,"tells_of_more":false,"is_cut":false},"replay":{"chain":[{"number":0,"is_post":false,"origin":"http://localhost:8102/","path":[[{"text":"cli"}],[{"text":""}]],"query":[],"headers":[["accept",[{"text":"text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"}]],["accept-language",[{"text":"en-US,en;q=0.9"}]],["referer",[{"text":"http://localhost:8102/cli/"}]]],"body":"none","charset":null}],"reading":{"place":{"html":{"path":[{"sign":"body"},{"sign":"ul"}],"tag":"li","class":null,"siblings":0,"heading":null}},"shape":{"types":["object"],"fields":[["title",{"types":["string"],"is_usual":true}],["url",{"types":["string"],"is_usual":true}]]},"steady":[],"miss":null,"most":16,"tells_of_more":false,"is_cut":false},"paging":null}}}},"is_borrowed":false,"tasks":[]}');
INSERT INTO "site_tools" VALUES('localhost:8102','get_cli','localhost_8102','owner','localhost:8102 get_cli Directory listing for /cli/ /cli/ get detail text text_1','{"tool":{"name":"get_cli","kind":"detail","title":"Directory listing for /cli/","example":{"id":"index.md"},"signs_in":false,"is_personal":false,"method":{"records":{"procedure":{"start":"http://localhost:8102/cli/","address":["http://localhost:8102/cli/",""],"moves":[]},"shown":{"place":{"html":{"path":[{"sign":"body","nth":0}],"tag":"pre","class":null,"siblings":0,"heading":null}},"shape":{"types":["object"],"fields":[["text",{"types":["string"],"is_usual":true}]]},"steady":[],"miss":{"status":404,"has_records":false,"frame":[76783002,186427832,586032933,884609503,1456742440,1994966714,2192881978,2459986047,2661232756,2825122895,3406988131,3949744075,4207134375],"markers":[186427832,1456742440,1994966714,2192881978,2459986047,2661232756,2825122895],"noise":0},"most":1,"tells_of_more":false,"is_cut":false},"replay":{"chain":[{"number":0,"is_post":false,"origin":"http://localhost:8102/","path":[[{"text":"cli"}],[{"input":["id",{"escape":"none","case":"lower","gap":"-"}]}]],"query":[],"headers":[["accept",[{"text":"text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"}]],["accept-language",[{"text":"en-US,en;q=0.9"}]],["referer",[{"text":"http://localhost:8102/cli/"}]]],"body":"none","charset":"windows-1252"}],"reading":{"place":{"html":{"path":[],"tag":"body","class":null,"siblings":0,"heading":null}},"shape":{"types":["object"],"fields":[["text",{"types":["string"],"is_usual":true}],["text_1",{"types":["string"]}]]},"steady":[],"miss":{"status":404,"has_records":false,"frame":[76783002,186427832,586032933,884609503,1456742440,1994966714,2192881978,2459986047,2661232756,2825122895,3406988131,3949744075,4207134375],"markers":[186427832,1456742440,1994966714,2192881978,2459986047,2661232756,2825122895],"noise":0},"most":1,"tells_of_more":false,"is_cut":false},"paging":null}}}},"is_borrowed":false,"tasks":[]}');
CREATE TABLE switched_off (site TEXT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (site, name));
INSERT INTO "switched_off" VALUES('localhost:8102','list_cli');
CREATE TABLE usage (day INTEGER NOT NULL, tool TEXT NOT NULL, calls INTEGER NOT NULL, PRIMARY KEY (day, tool));
CREATE INDEX site_tools_by_slug ON site_tools (slug);
CREATE UNIQUE INDEX runs_by_key ON runs (idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX runs_by_kind ON runs (kind, ended_at);
CREATE INDEX runs_with_results ON runs (ended_at, result_bytes) WHERE result_bytes IS NOT NULL;
COMMIT;
