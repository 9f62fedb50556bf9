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
EXPERIMENTS := tests/profiling/test_profile_command.py::test_a_late_call_is_checked_as_strictly_as_the_first_and_the_limit_is_named \
	tests/fixing/test_fix_command.py::test_edits_that_work_only_as_a_pair_are_applied_and_then_nothing_is_left \
	tests/fixing/test_fix_command.py::test_an_edit_that_changes_a_dtype_is_bisected_out \
	tests/tuning/test_tune_command.py::test_the_body_of_a_loop_in_a_script_becomes_a_function \
	tests/tuning/test_patches.py::test_the_optimizer_a_budget_and_bfloat16_go_into_one_patch \
	tests/reduction/test_findings.py::test_the_guilty_function_is_named_as_a_workaround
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

# This uses the Python that is active, with its own build of PyTorch. It installs only if a package is missing.
test-gpu:
	$(PYTHON) -c 'import click, jinja2, libcst, pexpect, pygments, pytest, rich, xdist' 2>/dev/null \
		|| $(PYTHON) -m pip install --quiet --disable-pip-version-check --editable '.[test,fix]'
	PYTHONPATH=$(CURDIR)/src$${PYTHONPATH:+:$$PYTHONPATH} $(PYTHON) -m pytest -n 4 -rs tests/gpu -k "not interpreted"

test-packages: $(VENV)/.installed
	.ci/packages $(BIN)/python

test-pythons:
	.ci/pythons $(OTHER_PYTHONS)

test-torches:
	.ci/torches '$(CONTRACT) $(RULES)' $(OTHER_TORCHES)

matrix:
	.ci/torches '$(CONTRACT) $(PATTERNS) $(RULES) tests/profiling/test_measuring.py tests/profiling/test_devices.py tests/trials tests/gpu'
	.ci/torches '$(EXPERIMENTS)' 2.8 2.11 2.16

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
