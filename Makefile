PYTHON ?= python3
VENV ?= .venv
OTHER_PYTHONS ?= 3.10 3.12 3.13 3.14 3.15
# `make test` covers the development release, 2.13.
OTHER_TORCHES ?= 2.3 2.8 2.14
CONTRACT := tests/dynamo/test_contract.py \
	tests/recording/test_transparency.py::test_results_and_compile_counts_stay_and_every_frame_is_verified \
	tests/recording/test_transparency.py::test_an_exception_keeps_its_traceback_and_the_dump_says_so
RULES := tests/diagnosis/test_rules.py
PATTERNS := $(addprefix tests/recording/,test_depyf_options.py test_serving.py test_ways_to_compile.py)
BIN := $(VENV)/bin

.PHONY: demo test test-slow test-triton test-gpu test-packages test-pythons test-torches matrix lint rules bench

demo: $(VENV)/.installed-for-demo
	$(BIN)/torchglass record -o torchglass_dump examples/quickstart.py

test: $(VENV)/.installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder -rfEs -m "not slow" --ignore tests/gpu

test-slow: $(VENV)/.installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4 -m slow

# Triton stays out of $(VENV), since PyTorch would import it in every other test.
test-triton: $(VENV)/.installed .venvs/triton/.installed
	PYTHONPATH=$(CURDIR)/.venvs/triton $(BIN)/python -m pytest -n auto --maxprocesses 4 tests/gpu -k interpreted

# This uses the Python that is active, with its own build of PyTorch.
test-gpu:
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --editable '.[test]'
	$(PYTHON) -m pytest -n 4 -rs tests/gpu -k "not interpreted"

test-packages: $(VENV)/.installed
	.ci/packages $(BIN)/python

test-pythons:
	.ci/pythons $(OTHER_PYTHONS)

test-torches:
	.ci/torches '$(CONTRACT) $(RULES)' $(OTHER_TORCHES)

matrix:
	.ci/torches '$(CONTRACT) $(PATTERNS) $(RULES) tests/profiling/test_measuring.py tests/trials tests/gpu'

lint: $(VENV)/.installed node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

rules: $(VENV)/.installed
	$(BIN)/python -m torchglass.rules.manual > docs/rules.md

bench: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[bench]'
	$(BIN)/python -m benchmarks $(BENCHMARKS)

.venvs/triton/.installed: | $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --upgrade --target $(@D) triton==3.7.1
	touch $@

node_modules/.installed: package.json
	npm install --silent --no-package-lock --no-audit --no-fund
	touch $@

$(VENV)/.installed-for-demo: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[demo]'
	touch $@

$(VENV)/.installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
