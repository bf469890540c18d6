PYTHON ?= python3
BIN := .venv/bin
PEERS_PYTHON := .venv-peers/bin/python
PIP := -m pip install --quiet --constraint constraints.txt

.PHONY: demo test docs lint format bench

demo: .venv/.installed
	$(BIN)/pathlearn demo $(ARGS)

# OMP_NUM_THREADS=1: the busy-waiting OpenMP threads of the test processes would compete for cores.
test: lint docs
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

docs: .venv/.installed-dev
	$(BIN)/mkdocs build --strict --quiet

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: .venv/.installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: .venv-peers/.installed
	$(PEERS_PYTHON) benchmarks/run.py $(if $(DATA),--data $(DATA)) $(ONLY)

# The peers are not dependencies of pathlearn, so they get a separate environment.
# --no-deps: aeon 1.7 requires scikit-learn<1.10, and scikit-fda requires fdasrsf, which does not
#   build on Python 3.15. Both run with only the requirements listed below.
# multimethod<2.1: importing scikit-fda 0.10 with 2.1 raises a metaclass conflict.
# --no-build-isolation: iisignature is compiled from C++ source, and its setup.py imports NumPy
#   and setuptools.
AEON_REQUIREMENTS := deprecated packaging typing-extensions
SCIKIT_FDA_REQUIREMENTS := dcor findiff lazy-loader "multimethod<2.1" rdata "scikit-datasets[cran]"

.venv-peers/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-peers
	$(PEERS_PYTHON) $(PIP) --editable ".[dask]" polars pysiglib deepxde setuptools \
		$(AEON_REQUIREMENTS) $(SCIKIT_FDA_REQUIREMENTS)
	$(PEERS_PYTHON) $(PIP) --no-build-isolation iisignature
	$(PEERS_PYTHON) $(PIP) --no-deps aeon scikit-fda
	touch $@

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(PIP) --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/python $(PIP) --editable ".[dev]"
	touch $@
