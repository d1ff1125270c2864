# Needs only Python 3.11 or later. Everything is installed inside this folder.
PYTHON ?= python3
PORT ?= 8000
UV := .tools/uv/bin/uv
BIN := .venv/bin
SYNC := $(UV) sync --frozen --inexact --quiet --python .tools/uv/bin/python

.PHONY: run test check soak install install-dev install-peers openapi python-client typescript-client
.PHONY: benchmark benchmark-samplers benchmark-tables benchmark-coverage
.PHONY: benchmark-curves benchmark-accuracy benchmark-held-aside benchmark-workers

## Start the service, fit and predict the counties example, and keep serving.
run: install
	@$(BIN)/python examples/counties.py --port $(PORT)

## Run the tests. Those that need a program or data set that is absent say so and skip.
test: install-dev
	$(BIN)/pytest $(PYTEST_ARGS)

## Check formatting, lint, types and the direction of imports.
check: install-dev
	$(UV) lock --check
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

## Write openapi/openapi.json from the app.
openapi: install
	$(BIN)/python openapi/write.py

## Generate the package openapi/python/generated/wavefield_client.
python-client: $(UV)
	mkdir -p openapi/python/generated
	$(UV) tool run --quiet openapi-python-client==0.29.1 generate --meta none --overwrite \
		--fail-on-warning --path openapi/openapi.json --config openapi/python/config.yml \
		--output-path openapi/python/generated/wavefield_client

## Generate the types openapi/typescript/generated/schema.d.ts. Needs Node.js 20.
typescript-client:
	cd openapi/typescript && npm ci --silent --no-audit --no-fund && npm run --silent generate

## Run 500 jobs on Celery under injected faults. Needs Redis and PostgreSQL.
soak: install-dev
	$(BIN)/python -m benchmarks.soak

## Time every feature beside its peer. Needs R with mgcv on OpenBLAS, and wrk.
## One case alone: make benchmark BENCHMARK_ARGS="--only headline/lucas"
benchmark: install-dev .tools/peers/installed
	@$(BIN)/python -m benchmarks.suite $(BENCHMARK_ARGS)

## Time both field samplers against SciPy, up to 1,000,000 nodes.
benchmark-samplers: install
	$(BIN)/python -m benchmarks.samplers $(BENCHMARK_ARGS)

## Reproduce and time the tables of the wavelet paper.
benchmark-tables: install-dev
	$(BIN)/python -m benchmarks.paper_tables $(BENCHMARK_ARGS)

## Measure how often the sieve's intervals cover the truth.
benchmark-coverage: install-dev
	$(BIN)/python -m benchmarks.sieve_coverage $(BENCHMARK_ARGS)

## Time the curve estimators against scikit-learn, up to 100,000 curves.
benchmark-curves: install-peers
	$(BIN)/python -m benchmarks.curves_speed $(BENCHMARK_ARGS)

## Score the default estimators against the peers' recorded errors. Needs WAVEFIELD_DATASETS.
benchmark-accuracy: install-dev
	$(BIN)/python -m benchmarks.adaptive_accuracy
	$(BIN)/python -m benchmarks.curves_accuracy

## Score the default estimator beside mgcv on R's data sets, which did not guide its design.
benchmark-held-aside: install-dev
	$(BIN)/python -m benchmarks.held_aside

## Time a study on one Celery worker and on two. Needs Redis and PostgreSQL.
benchmark-workers: install-dev
	$(BIN)/python -m benchmarks.worker_scaling $(BENCHMARK_ARGS)

install: $(UV)
	$(SYNC) --no-dev

install-dev: $(UV)
	$(SYNC)

install-peers: $(UV)
	$(SYNC) --group peers

.tools/peers/installed: benchmarks/suite/peers/requirements.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python .tools/uv/bin/python $(@D)
	$(UV) pip sync --quiet --compile-bytecode --python $(@D)/bin/python $<
	touch $@

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/python -m pip install --quiet --disable-pip-version-check uv==0.14.0
