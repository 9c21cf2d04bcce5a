PYTHON ?= python3
BIN := .venv/bin
# Two test processes with one thread each are faster on two cores than one with two.
PYTEST := PJRT_NPROC=1 OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

.PHONY: demo test lint test-quick test-slow

demo: .venv/installed
	$(BIN)/jaxdgp study --config=demo --workdir=runs/demo_fleet

test: .venv/installed-dev
	$(MAKE) --jobs=2 lint test-quick

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

test-quick: .venv/installed-dev
	$(PYTEST)

test-slow: .venv/installed-dev
	$(PYTEST) -m slow

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "jaxdgp needs Python 3.11 or newer: run make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: setup.py | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: setup.py | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]' $(PINS)
	touch $@ .venv/installed
