PYTHON ?= python3
BIN := .venv/bin

.PHONY: install lab test lint docs trust picture bench

lab: .venv/installed
	$(BIN)/slotwise lab notebooks $(LAB_OPTIONS)

install: .venv/installed

test: .venv/installed-dev
	$(BIN)/slotwise replay --sample library > /dev/null  # One compile for all workers.
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

trust: .venv/installed-dev
	$(BIN)/python tests/agreement.py

picture: .venv/installed-dev
	$(BIN)/python tests/picture.py

bench: .venv/installed-dev .venv/peers/installed
	$(BIN)/python benchmarks/all_speeds.py .venv/peers/bin/python

.venv/peers/installed:
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/pip install --quiet lapis-sim==0.4.2 simpy
	touch $@

.venv/installed: pyproject.toml
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('Slotwise needs Python 3.11 or later: try make PYTHON=python3.12')"
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
