PYTHON ?= python3
BIN := .venv/bin

# The tests start many processes, and each would compile the whole project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: bench demo docs test test-fast lint

demo: .venv/.installed
	$(BIN)/upgate demo

test: .venv/.installed-dev
	$(BIN)/python -m tests.support.install
	$(BIN)/pytest -n 3 --dist loadfile

test-fast: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

bench: .venv/.installed-dev
	$(BIN)/python -m tests.support.install
	$(BIN)/python -m benchmarks

docs: .venv/.installed-dev
	$(BIN)/python -m tests.docs.commands

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ .venv/.installed
