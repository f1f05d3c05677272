# Needs only Python 3.11, git and make: uv is installed into .tools, and the project into .venv.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
READY := .venv/.synced
AIRFLOW := .integration/airflow
SPARK := .integration/spark
PROJECTS := .integration/projects
MODEL := .integration/model
# Where weed, actionlint, shellcheck, Postgres and llama-server are. With `PROGRAMS=`, those on PATH are used.
PROGRAMS ?= .integration/programs/bin
PYTEST := $(BIN)/pytest -n 2 --dist loadfile

# No cloud probes and no telemetry. The tests also set dummy AWS keys: see doubles/offline.py.
export SNOWFLAKE_DISABLE_PLATFORM_DETECTION := true
export DAGSTER_DISABLE_TELEMETRY := 1
export DBT_SEND_ANONYMOUS_USAGE_STATS := false
# Without cached bytecode, every process that a test starts takes twice as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo ui check test pytest coverage lint format bench two-workers integration live proto

setup: $(READY)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

$(READY): pyproject.toml uv.lock | $(UV)
	$(UV) sync --quiet --frozen --all-extras --python .tools/bin/python
	touch $@

demo: $(READY)
	@$(BIN)/callisto demo

ui: demo
	cd callisto-demo && CALLISTO_HOME= CALLISTO_CONFIG= ../$(BIN)/callisto ui

# Before each commit: lint, types and the quick tests.
check: lint
	$(PYTEST) -m quick

# Lint runs beside the tests, since mypy would leave the other core idle.
test: $(READY)
	$(MAKE) --jobs 2 lint pytest

pytest: $(READY)
	$(PYTEST)

# Prints the files with the most lines that no test runs; htmlcov/index.html shows the lines.
coverage: $(READY)
	$(PYTEST) --cov --cov-report=term --cov-report=html

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
	$(BIN)/python -m callisto_dagster.render.tables > docs/tables.md

bench: $(READY)
	$(BIN)/python benchmarks/scale.py

# Needs Postgres' server programs and redis-server: see docs/deploying.md.
two-workers: $(READY)
	$(BIN)/python deploy/two_workers.py

# Real Airflow, PySpark, SQLMesh, Postgres and more, installed into .integration: see docs/deploying.md.
integration: $(PROGRAMS) $(READY) $(AIRFLOW)/.synced $(SPARK)/.synced $(PROJECTS)/.synced $(MODEL)/smollm2.gguf
	PATH="$(if $(PROGRAMS),$(abspath $(PROGRAMS)):)$$PATH" $(BIN)/pytest -v integration

.integration/programs/bin:
	@command -v micromamba >/dev/null || { \
		echo "make integration needs SeaweedFS (weed), actionlint, llama.cpp and Postgres' server programs."; \
		echo "Install micromamba, which gets them from conda-forge, and run this again."; \
		echo "Or put them on PATH yourself, and run: make integration PROGRAMS="; exit 1; }
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --override-channels --channel conda-forge \
		seaweedfs actionlint shellcheck postgresql 'llama.cpp=*=cpu*' || { rm -rf $(@D); exit 1; }

# Airflow, PySpark and SQLMesh, which pins another sqlglot, each get an environment of their own.
.integration/%/.synced: integration/%.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python .tools/bin/python $(@D)
	$(UV) pip sync --quiet --python $(@D) $<
	touch $@

# A language model of 270 MB from Hugging Face, for llama.cpp's server.
$(MODEL)/smollm2.gguf: integration/model/convert.py $(MODEL)/.synced
	$(MODEL)/bin/python $< $@

# Only reads from the Snowflake accounts, buckets and repositories in callisto.toml or CALLISTO_CONFIG.
live: $(READY)
	@$(BIN)/python -m integration.live

# Regenerates the ConnectRPC modules from lineage.proto.
proto: $(UV)
	cd callisto_dagster/server/rpc && $(abspath $(UV)) tool run --from buf-bin \
		--with protoc-gen-py==0.7.0 --with protoc-gen-connectrpc==0.13.0 buf generate \
		--template '{"version":"v2","plugins":[{"local":"protoc-gen-py","out":"."},{"local":"protoc-gen-connectrpc","out":"."}]}'
