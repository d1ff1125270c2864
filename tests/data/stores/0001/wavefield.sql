BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE generated_values (
	name TEXT NOT NULL,
	value TEXT NOT NULL,
	PRIMARY KEY (name)
);
INSERT INTO "generated_values" VALUES('identity','76cdf801f520');
CREATE TABLE items (
	number INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	id TEXT NOT NULL,
	kind TEXT NOT NULL,
	created_at DOUBLE NOT NULL,
	summary TEXT NOT NULL,
	UNIQUE (id)
);
INSERT INTO "items" VALUES(1,'tbl_fd91d0479de5abf0c42b8af9','table',1.79891214193501186371e+09,'{"n_rows":30,"columns":[{"name":"id","type":"text"},{"name":"x","type":"number"},{"name":"y","type":"number"}],"notes":[]}');
INSERT INTO "items" VALUES(2,'gph_cf636d05fca74acf6c69afd1','graph',1.79891214196498537059e+09,'{"n_nodes":30,"n_edges":29,"n_components":1,"n_islands":0,"notes":[]}');
INSERT INTO "items" VALUES(3,'tbl_466f699d1454d76ba63d74d2','table',1.79891214209501886368e+09,'{"n_rows":30,"columns":[{"name":"replication","type":"integer"},{"name":"id","type":"text"},{"name":"x","type":"number"},{"name":"e","type":"number"},{"name":"y","type":"number"},{"name":"truth","type":"number"}],"notes":[],"simulation":{"graph":"gph_cf636d05fca74acf6c69afd1","fields":[{"name":"x","eta":0.2,"margin":"uniform","mean":null,"sd":null},{"name":"e","eta":0.2,"margin":"normal","mean":null,"sd":null}],"response":{"name":"y","mean":"sin(6 * x)","noise":"e","noise_sd":"0.5"},"copula_correlation":null,"sampler":"exact","sweeps":null,"replications":1,"seed":0,"table":null,"id_column":"id","unknown_nodes":"error"},"graph":{"n_nodes":30,"n_edges":29,"n_components":1,"n_islands":0},"realised_correlation":[[1.0,0.13466483172],[0.13466483172,1.0]],"neighbour_correlation":{"x":0.2540364472673168,"e":0.09031572536388884}}');
CREATE TABLE job_inputs (
	job_id TEXT NOT NULL,
	item_id TEXT NOT NULL,
	PRIMARY KEY (job_id, item_id),
	FOREIGN KEY(job_id) REFERENCES jobs (id),
	FOREIGN KEY(item_id) REFERENCES items (id)
);
INSERT INTO "job_inputs" VALUES('job_d720a8e368bc543adb04a570','gph_cf636d05fca74acf6c69afd1');
INSERT INTO "job_inputs" VALUES('job_d720a8e368bc543adb04a570','tbl_fd91d0479de5abf0c42b8af9');
INSERT INTO "job_inputs" VALUES('job_a6b79d2ac8dae7127275fd06','gph_cf636d05fca74acf6c69afd1');
INSERT INTO "job_inputs" VALUES('job_a6b79d2ac8dae7127275fd06','tbl_fd91d0479de5abf0c42b8af9');
CREATE TABLE jobs (
	number INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	id TEXT NOT NULL,
	kind TEXT NOT NULL,
	state TEXT NOT NULL,
	request TEXT NOT NULL,
	request_id TEXT,
	n_parts INTEGER NOT NULL,
	attempts INTEGER NOT NULL,
	final_progress DOUBLE,
	result_kind TEXT,
	result_id TEXT,
	error TEXT,
	idempotency_digest TEXT,
	request_digest TEXT,
	created_at DOUBLE NOT NULL,
	started_at DOUBLE,
	finished_at DOUBLE,
	UNIQUE (id),
	UNIQUE (idempotency_digest)
);
INSERT INTO "jobs" VALUES(1,'job_98581b850073963d46bef69b','simulation','succeeded','{"fields": [{"name": "x", "eta": 0.2, "margin": "uniform"}, {"name": "e", "eta": 0.2}], "response": {"name": "y", "mean": "sin(6 * x)", "noise": "e", "noise_sd": "0.5"}, "seed": 0, "graph": "gph_cf636d05fca74acf6c69afd1", "table": null}','3c65629ae2db2b09',1,1,1.0,'table','tbl_466f699d1454d76ba63d74d2',NULL,NULL,NULL,1.79891214198598718646e+09,1.7989121420120179653e+09,1.79891214209501886368e+09);
INSERT INTO "jobs" VALUES(2,'job_f028c536ff6ac3f5ffd3bf58','simulation','failed','{"fields": [{"name": "x", "eta": 0.2, "margin": "uniform"}, {"name": "e", "eta": 0.2}], "response": {"mean": "log(x - 2)", "noise": "e"}, "seed": 0, "graph": "gph_cf636d05fca74acf6c69afd1", "table": null}','f23447e1324885d5',1,1,0.0,NULL,NULL,'{"type": "urn:wavefield:problem:invalid-input", "title": "Unprocessable Entity", "status": 422, "detail": "response.mean is undefined at x = 0.080612. Keep the arguments of log, sqrt, / and ** in their domains, for instance with abs, max or where."}',NULL,NULL,1.7989121421329989434e+09,1.79891214213899374007e+09,1.79891214214800596233e+09);
INSERT INTO "jobs" VALUES(3,'job_d720a8e368bc543adb04a570','fit','running','{"response": "y", "covariates": ["x"], "estimator": {"type": "sieve", "wavelet": "db2", "level": 2, "domain": [[0.0, 1.0]]}, "table": "tbl_fd91d0479de5abf0c42b8af9", "graph": "gph_cf636d05fca74acf6c69afd1"}','a88cd3ecf743d391',1,1,NULL,NULL,NULL,NULL,NULL,NULL,1.79891214218099713319e+09,1.79891214219198083881e+09,NULL);
INSERT INTO "jobs" VALUES(4,'job_69638e9d5b0fee6460411749','fit','cancelled','{"response": "y", "covariates": ["x"], "estimator": {"type": "sieve", "wavelet": "db2", "level": 2, "domain": [[0.0, 1.0]]}, "table": "tbl_fd91d0479de5abf0c42b8af9", "graph": "gph_cf636d05fca74acf6c69afd1"}','9bc11f644bcc8cef',1,0,0.0,NULL,NULL,NULL,NULL,NULL,1.79891214219898128512e+09,NULL,1.79891214220799350743e+09);
INSERT INTO "jobs" VALUES(5,'job_a6b79d2ac8dae7127275fd06','fit','queued','{"response": "y", "covariates": ["x"], "estimator": {"type": "sieve", "wavelet": "db2", "level": 2, "domain": [[0.0, 1.0]]}, "table": "tbl_fd91d0479de5abf0c42b8af9", "graph": "gph_cf636d05fca74acf6c69afd1"}','02b0ee545d281eb7',1,0,NULL,NULL,NULL,NULL,'6326c8fdffa5a6f8550107acbc6ccac77f5798af5eb06700d67f00331506e26e','47e7942e055776ed02023e9fbde43074ed9fe212ff9ef7e4ddb7df3661a1b8bf',1798912142.216,NULL,NULL);
CREATE TABLE parts (
	number INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
	job_id TEXT NOT NULL,
	position INTEGER NOT NULL,
	priority INTEGER NOT NULL,
	state TEXT NOT NULL,
	due_at DOUBLE NOT NULL,
	attempt INTEGER NOT NULL,
	failures INTEGER NOT NULL,
	host TEXT,
	progress DOUBLE NOT NULL,
	output BLOB,
	FOREIGN KEY(job_id) REFERENCES jobs (id)
);
INSERT INTO "parts" VALUES(3,'job_d720a8e368bc543adb04a570',0,0,'running',1.79891215219101524352e+09,1,0,'worker',0.0,NULL);
INSERT INTO "parts" VALUES(5,'job_a6b79d2ac8dae7127275fd06',0,0,'queued',0.0,0,0,NULL,0.0,NULL);
CREATE INDEX items_by_kind ON items (kind, number);
CREATE INDEX jobs_by_state ON jobs (state, number);
CREATE INDEX job_inputs_by_item ON job_inputs (item_id);
CREATE INDEX parts_in_turn ON parts (state, priority, number);
CREATE UNIQUE INDEX parts_by_job ON parts (job_id, position);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('items',3);
INSERT INTO "sqlite_sequence" VALUES('jobs',5);
INSERT INTO "sqlite_sequence" VALUES('parts',5);
COMMIT;
