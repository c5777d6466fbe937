# Each target makes the virtual environment and installs what it needs. ARGS goes to the program that it runs.

VENV ?= .venv
BIN := $(VENV)/bin

IS_RECENT := import sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	if $$python -c '$(IS_RECENT)' 2>/dev/null; then echo $$python; exit; fi; done; echo python3)

# Without npm, the JavaScript client's tests are skipped.
JS_PACKAGES := $(if $(shell command -v npm),clients/js/node_modules/.package-lock.json)

.PHONY: run demo cluster test slow oldest newest packaging soak fuzz lint bench

run: $(VENV)/.has-server
	@echo "Ctrl-C stops the server. To open the shell, run this in another terminal: $(abspath $(BIN))/linda-shell"
	@exec $(BIN)/linda serve $(ARGS)

demo: $(VENV)/.has-server
	@exec $(BIN)/python examples/demo.py

cluster: $(VENV)/.has-postgres
	@exec $(BIN)/python -m benchmarks.local_cluster $(ARGS)

test: $(VENV)/.has-test $(VENV)/.has-test-frames $(JS_PACKAGES)
	$(BIN)/python -m pytest -n auto --maxprocesses 4 -m "not slow" $(ARGS)

# The tests that start many processes. tests/conftest.py lists them.
slow: $(VENV)/.has-test $(VENV)/.has-test-frames $(VENV)/.has-lint $(VENV)/.has-bench $(JS_PACKAGES)
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile -m slow $(ARGS)

# The tests that lean most on libraries and on Python's own workings.
QUICK := tests/test_public.py tests/plugin tests/wire tests/analysis/guards tests/analysis/sharing \
	tests/analysis/test_findings.py tests/analysis/valueflow \
	$(patsubst %,tests/behaviour/test_%.py,annotations asyncio connections eval evaluators guards sinks values) \
	$(patsubst %,tests/match/%.py,template/test_formals guard/test_budget guard/test_lambdas guard/test_selector) \
	$(patsubst %,tests/cli/test_%.py,serve windows_arguments) $(patsubst %,tests/server/http/test_%.py,metrics rest sse) \
	$(patsubst %,tests/shell/test_%.py,prompt reports transcripts) \
	tests/store/test_format_1.py tests/store/test_interface.py

# Those tests with the lowest versions that pyproject.toml allows, and on the newest Python that conda-forge has.
oldest newest: %: $(VENV)/%/.is-ready
	$(VENV)/$@/bin/python -VV
	$(VENV)/$@/bin/python -m pytest -n auto --maxprocesses 4 -k "not http-memory" $(QUICK) $(ARGS)

# Apart from `test`, since it fills new environments from the package index.
packaging: $(VENV)/.has-test $(VENV)/.has-packaging
	$(BIN)/python -m pytest tests/packaging $(ARGS)

# The simulation with far more seeds. SEEDS=17 replays one, with its history if it fails.
# Then the analysis of the whole standard library.
SEEDS ?= 0-19999
soak: $(VENV)/.has-test
	SIMULATION_SEEDS=$(SEEDS) $(BIN)/python -m pytest -n auto tests/simulation -k promises $(ARGS)
	STDLIB_FILES=all $(BIN)/python -m pytest tests/analysis/test_scale.py -k standard_library

# Three minutes for each parser and decoder. ARGS="--seconds 20 guards csv" chooses.
fuzz: $(VENV)/.has-fuzz $(VENV)/.has-test $(VENV)/.has-test-frames
	$(BIN)/python -m tests.fuzz $(ARGS)

# mypy follows imports into NumPy and redis-py, which come with the other extras.
lint: $(VENV)/.has-lint $(VENV)/.has-test $(VENV)/.has-bench $(JS_PACKAGES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(if $(JS_PACKAGES),cd clients/js && npm run --silent lint,@echo "Without npm the JavaScript client is not checked.")

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(ARGS)

$(VENV)/.has-server: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@

# Only Linda's own dependencies are held down. The tools that test it are as new as ever.
$(VENV)/oldest/.is-ready: pyproject.toml | $(VENV)/.has-packaging
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip compile --quiet --python $(@D) --resolution lowest-direct --no-deps --extra postgres $< > $(@D)/lowest.txt
	$(BIN)/uv pip install --quiet --python $(@D) --constraints $(@D)/lowest.txt --editable '.[test]'
	@touch $@

$(VENV)/newest/.is-ready: pyproject.toml | $(VENV)/.has-packaging
	@command -v micromamba > /dev/null || { echo "make newest gets its Python with micromamba, which is missing." >&2; exit 1; }
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels --channel conda-forge python
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python --editable '.[test]'
	@touch $@

clients/js/node_modules/.package-lock.json: clients/js/package-lock.json
	cd clients/js && npm ci --silent --no-audit --no-fund

# The target is pip because a failed `venv` leaves a python behind.
$(BIN)/pip:
	@$(PYTHON) -c '$(IS_RECENT)' 2>/dev/null || { \
		echo "Linda needs Python 3.11 or newer, and $(PYTHON) is older or missing." >&2; \
		echo "Install one, or say where it is: make $(MAKECMDGOALS) PYTHON=/path/to/python" >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip, venv' 2>/dev/null || { \
		echo "$(PYTHON) cannot make a virtual environment. On Debian or Ubuntu: sudo apt install python3-venv" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

# Two pips must not write to one environment at once.
.NOTPARALLEL:
