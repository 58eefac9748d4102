PYTHON ?= python3
VENV ?= .venv
PORT ?= 9092
SEED ?= 0
LABEL_STUDIO ?= build/label-studio
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
# Many tests wait for another process, so three workers suit even two cores. A file's tests share fixtures, and so a
# worker. With every core busy, the threads of NumPy's BLAS would only wait for each other.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile
MAIN_FAULTS := tests/faults/test_crashes.py::test_kills_lose_nothing_on_kafka \
	tests/faults/test_instances.py::test_a_stalled_owner_leaves_no_stale_posterior
# Tests start hundreds of processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help demo test test-extended test-all lint format kafka faults soak confluent label-studio

help:
	@echo "make demo           run the daemon on a simulated crowd"
	@echo "make test           run the linters and the quick tests, which need only Python"
	@echo "make test-extended  run the other tests: Kafka, browser, faults, image, real data, slow"
	@echo "make test-all       run both, and the main faults again with confluent-kafka"
	@echo "make lint           run the linters only"
	@echo "make format         format the code and fix what ruff can"
	@echo "make kafka          run a throwaway Kafka broker on 127.0.0.1:$(PORT)"
	@echo "make faults         run the long form of the fault suite (SEED=$(SEED))"
	@echo "make soak           run two instances for 30 minutes, with kills, erasures and compactions"
	@echo "make confluent      run the tests that use Kafka, with confluent-kafka as the client"
	@echo "make label-studio   run a real Label Studio against the daemon (installs 1 GB)"
	@echo "Each sets up $(VENV) first. ARGS=... is passed to the demo or to pytest."

demo: $(VENV)/.runtime
	$(BIN)/streamctx demo $(ARGS)

test: lint
	$(PYTEST) --tier quick $(ARGS)

test-extended: $(VENV)/.dev
	$(PYTEST) --tier extended $(ARGS)

test-all: test test-extended
	STREAMCTX_TEST_CLIENT=confluent $(PYTEST) $(MAIN_FAULTS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

faults: $(VENV)/.dev
	STREAMCTX_TEST_FAULTS=long STREAMCTX_TEST_SEED=$(SEED) $(BIN)/pytest tests/faults --timeout 1800 -rA --show-capture stdout $(ARGS)

soak: $(VENV)/.dev
	$(BIN)/python -m benchmarks.endless.soak --seed $(SEED) $(ARGS)

confluent: $(VENV)/.dev
	STREAMCTX_TEST_CLIENT=confluent $(PYTEST) -m "kafka and not each_client" $(ARGS)

kafka: $(VENV)/.dev
	$(BIN)/python -m tests.support.broker --port $(PORT)

label-studio: $(VENV)/.dev $(LABEL_STUDIO)/bin/label-studio
	$(BIN)/python -m tests.label_studio $(LABEL_STUDIO)/bin/label-studio $(ARGS)

$(LABEL_STUDIO)/bin/label-studio:
	$(PYTHON) -m venv $(LABEL_STUDIO)
	$(LABEL_STUDIO)/bin/pip install --quiet --disable-pip-version-check label-studio==1.23.2

$(VENV)/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing streamctx into $(VENV)"
	@$(INSTALL) .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing streamctx and its development tools into $(VENV)"
	@$(INSTALL) '.[dev]'
	@touch $@ $(VENV)/.runtime

# pip is the last thing that venv creates, so a set-up that failed halfway is tried again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "streamctx needs Python 3.11 or newer, and $(PYTHON) is $$($(PYTHON) -V 2>&1 | grep '^Python' || echo missing)." >&2; \
		echo "Name another interpreter like this: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; \
		exit 1; }
	$(PYTHON) -m venv $(VENV)
