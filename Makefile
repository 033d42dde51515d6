PYTHON ?= python3
VENV ?= .venv
DATA ?= ../shared/data
SUITE ?= kernel
BIN := $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt
LOWEST := build/lowest
AIRFLOW := build/airflow
# The Pythons for which every pinned version has wheels, as in `requires-python`.
REQUIRE_PYTHON = -c 'import sys; (3, 11) <= sys.version_info[:2] <= (3, 14) or sys.exit( \
	"svm-pipeline takes Python 3.11 to 3.14, and %s is %d.%d. " % ((sys.executable,) + sys.version_info[:2]) + \
	"Remove $(VENV) if it exists, and name another, as in: make $(MAKECMDGOALS) PYTHON=python3.14")'

.PHONY: install demo test test-slow test-long test-airflow test-stack test-gpu test-lowest coverage lint bench

install: $(VENV)/.installed

$(BIN)/python:
	@$(PYTHON) $(REQUIRE_PYTHON)
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@$(BIN)/python $(REQUIRE_PYTHON)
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
	$(BIN)/python -m pytest -n 2 --dist worksteal -m 'slow and not long and not stack' $(ARGS)

test-long: $(VENV)/.installed-dev $(AIRFLOW)/.installed
	$(BIN)/python -m pytest -n 2 --dist worksteal -m long $(ARGS)

test-airflow: $(VENV)/.installed-dev $(AIRFLOW)/.installed
	$(BIN)/python -m pytest -m long tests/test_airflow_example.py $(ARGS)

# Airflow has its own environment, as on a user's server. The version is that of the manual's DAG.
$(AIRFLOW)/.installed: constraints.txt
	$(PYTHON) -m venv --clear $(AIRFLOW)
	$(AIRFLOW)/bin/python -m pip install --quiet --constraint constraints.txt uv
	$(AIRFLOW)/bin/uv pip install --quiet --python $(AIRFLOW) apache-airflow==3.1.8
	touch $@

coverage: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -n 2 --dist worksteal --cov --cov-report=term:skip-covered $(ARGS)

test-stack: $(VENV)/.installed-dev $(VENV)/.installed-server .stack/bin/weed
	STACK_BIN=$(CURDIR)/.stack/bin $(BIN)/python -m pytest -m stack $(ARGS)

# It installs nothing: PYTHON must have NumPy, SciPy, numba, scikit-learn, PyArrow and CuPy. It fails without a GPU.
test-gpu:
	$(PYTHON) -m tests.gpu $(DATA)
	$(PYTHON) -m benchmarks gpu $(DATA) $(ARGS)

# The quick tests on the oldest versions that pyproject.toml allows. Those have wheels for Python 3.11.
# Without the bounds as constraints, the resolver may settle a conflict by taking a much newer version.
test-lowest:
	@$(PYTHON) -c 'import sys; sys.version_info[:2] == (3, 11) or sys.exit("make test-lowest needs PYTHON=python3.11")'
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet --constraint constraints.txt uv
	sed -nE '/^dependencies/,/^]/s/^ *"([A-Za-z0-9_.-]+)[^>]*>=([0-9.]+).*/\1==\2.*/p' pyproject.toml >$(LOWEST)/bounds.txt
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --constraint $(LOWEST)/bounds.txt --resolution lowest-direct --editable .
	$(LOWEST)/bin/uv pip freeze --quiet --python $(LOWEST) --exclude-editable >$(LOWEST)/versions.txt
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --constraint $(LOWEST)/versions.txt --editable '.[dev]'
	$(LOWEST)/bin/python -m pytest -n 2 --dist worksteal $(ARGS)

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
