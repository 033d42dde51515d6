PYTHON ?= python3
VENV ?= .venv
DATA ?= ../shared/data
SUITE ?= kernel
BIN := $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo test test-slow test-stack coverage lint bench

install: $(VENV)/.installed

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(INSTALL) --editable '.[$*]'
	touch $@

demo: install
	$(BIN)/svm-pipeline demo $(ARGS)

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS)

test-slow: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n 2 --dist worksteal -m slow $(ARGS)

coverage: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n 2 --dist worksteal --cov --cov-report=term:skip-covered $(ARGS)

test-stack: $(VENV)/.installed-dev $(VENV)/.installed-server .stack/bin/weed
	STACK_BIN=$(CURDIR)/.stack/bin $(BIN)/python -m pytest -m stack $(ARGS)

.stack/bin/weed: tests/stack/programs.txt
	@command -v micromamba >/dev/null || { echo "make test-stack needs micromamba: see docs/operations.md"; exit 1; }
	micromamba create --yes --quiet --prefix $(CURDIR)/.stack --override-channels --channel conda-forge --file $<
	touch $@

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A BLAS pinned to an older CPU would slow the peers, not us.
bench: $(VENV)/.installed-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(SUITE) $(DATA) $(ARGS)
