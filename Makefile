# Each target does its own set-up. Python 3.11 or later is all that has to be there.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)
BIN := .venv/bin
READY := .venv/.synced

.PHONY: demo test test-all test-prefect lint setup

demo: $(READY)
	$(BIN)/geoexam demo demo

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not heavy"

# Each script under scripts/heavy installs one real server, model or browser, and does nothing if it is there.
test-all: $(READY)
	for script in scripts/heavy/*.sh; do UV="$(UV)" bash "$$script" || exit 1; done
	$(BIN)/pytest -q -n 2 --dist loadfile -m heavy --durations 10

# The flows on another version of Prefect, by default the newest tried. It is laid over .venv, which does not change.
PREFECT ?= 3.9.9
test-prefect: $(READY)
	$(UV) run --no-project --python $(BIN)/python --with prefect==$(PREFECT) \
		python -m pytest -q -m heavy tests/test_orchestration.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

setup: $(READY)

$(READY): pyproject.toml uv.lock | $(UV)
	$(UV) sync --frozen --inexact
	touch $@

.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv
