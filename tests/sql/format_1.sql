-- The tables and rows of format 1, as it wrote them. Every later release must open them.
BEGIN TRANSACTION;
CREATE TABLE zeebe_format (
	version INTEGER NOT NULL,
	PRIMARY KEY (version)
);
INSERT INTO "zeebe_format" VALUES(1);
CREATE TABLE zeebe_inbox (
	id VARCHAR(64) NOT NULL,
	keyed BOOLEAN NOT NULL,
	job_type TEXT NOT NULL,
	job_key TEXT NOT NULL,
	inputs TEXT NOT NULL,
	result TEXT,
	created_at DATETIME NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "zeebe_inbox" VALUES('5b47678a6318a41878f0d31510a4904eafafddc23acd2073665f653a1931705e',1,'reserve','2722458846674886','{"order_id": "961ea6171fe18f8c510fc30a17ba90b2", "item": "2dfcc6c4e98b353ab6f1d2f2c636664d"}','{"variables":{"price":{"$decimal":"9.90"},"at":{"$datetime":"2027-01-01T00:00:00+00:00"},"on":{"$date":"2027-02-01"},"$$odd":["\u00e9",1,0.5,true,null]}}','2027-01-01 00:00:00.000000');
CREATE TABLE zeebe_outbox (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	uuid VARCHAR(36) NOT NULL,
	kind VARCHAR(16) NOT NULL,
	name TEXT NOT NULL,
	tenant_id TEXT NOT NULL,
	aggregate TEXT,
	lane VARCHAR(32) NOT NULL,
	payload TEXT NOT NULL,
	created_at DATETIME NOT NULL,
	due_at DATETIME,
	claim VARCHAR(32),
	in_doubt_until DATETIME,
	failures INTEGER NOT NULL,
	error TEXT,
	parked_at DATETIME,
	sent_at DATETIME
);
INSERT INTO "zeebe_outbox" VALUES(1,'6684ba5a-ed12-4e4e-b67b-540ef0aa91be','start','payment','<default>','A1','738d3f7dd1699672453590f827bd9e27','{"variables":{"orderId":"A1","price":{"$decimal":"9.90"},"at":{"$datetime":"2027-01-01T00:00:00+00:00"},"on":{"$date":"2027-02-01"},"$$odd":["\u00e9",1,0.5,true,null]},"business_id":"A1","version":1,"tags":["web"],"trace":{"traceparent":"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}}','2027-01-01 00:00:00.000000','1970-01-01 00:00:00.000000',NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "zeebe_outbox" VALUES(2,'7bbb3460-3d67-4cb1-bddf-8986e5c3a8c7','message','paid','<default>','A1','738d3f7dd1699672453590f827bd9e27','{"variables":{"paid":true},"correlation_key":"A1","time_to_live":3600.0,"message_id":"m1","trace":{"traceparent":"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}}','2027-01-01 00:00:00.000000','1970-01-01 00:00:00.000000',NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "zeebe_outbox" VALUES(3,'c736a9f5-be20-4c4e-98c9-85847485f8b7','event','paid','<default>','A1','738d3f7dd1699672453590f827bd9e27','{"data":{"price":{"$decimal":"9.90"},"at":{"$datetime":"2027-01-01T00:00:00+00:00"},"on":{"$date":"2027-02-01"},"$$odd":["\u00e9",1,0.5,true,null]},"source":"/shop","schema_version":2,"process_instance_key":null,"job_key":null,"correlation_id":"request-7","causation_id":"click","trace":{"traceparent":"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}}','2027-01-01 00:00:00.000000','1970-01-01 00:00:00.000000',NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "zeebe_outbox" VALUES(4,'2fc76754-0b4a-4f5a-8395-ff171dc6a895','start','retired','<default>','A2','8d6d90683715290803dbb72370a13184','{"variables":{},"business_id":"A2","version":null,"tags":[],"trace":{"traceparent":"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}}','2027-01-01 00:00:00.000000',NULL,NULL,NULL,1,'NotFound','2027-01-01 00:00:00.000000',NULL);
CREATE INDEX zeebe_inbox_age ON zeebe_inbox (keyed, created_at);
CREATE INDEX zeebe_outbox_due ON zeebe_outbox (kind, due_at, id) WHERE due_at IS NOT NULL;
CREATE INDEX zeebe_outbox_lane ON zeebe_outbox (lane, id) WHERE sent_at IS NULL;
CREATE INDEX zeebe_outbox_parked ON zeebe_outbox (id) WHERE parked_at IS NOT NULL;
CREATE INDEX zeebe_outbox_sent ON zeebe_outbox (sent_at) WHERE sent_at IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('zeebe_outbox',4);
COMMIT;
