# Needs only Python 3.11, git and make: uv is installed into .tools, and the project into .venv.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
READY := .venv/.synced

export SNOWFLAKE_DISABLE_PLATFORM_DETECTION := true

.PHONY: setup demo ui test lint format

setup: $(READY)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

$(READY): pyproject.toml uv.lock | $(UV)
	$(UV) sync --quiet --frozen --all-extras --python .tools/bin/python
	touch $@

demo: $(READY)
	@$(BIN)/callisto demo

test: lint
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
