PYTHON ?= python3
# Most integration tests wait on a control plane, so more workers than cores still pay.
JOBS ?= 4
BIN := .venv/bin
PYTEST = $(BIN)/pytest --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder --junitxml build/junit.xml
SEED ?= 1
MINUTES ?= 5
VERSIONS ?= 1.30.3 1.33.4
# Only the sandbox needs these (the last two through cryptography), so the image's requirements.txt leaves them out.
SANDBOX_ONLY := py-rattler cryptography cffi pycparser

.PHONY: install demo test test-all test-versions soak lint bench picture generate lock

install: .venv/installed

.venv/installed: pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Berth needs Python 3.11 or later: run make PYTHON=/path/to/python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements-dev.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements-dev.txt -e .
	touch $@

demo: install
	$(BIN)/berth demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(PYTEST) -m 'not slow'

test-all: lint
	$(PYTEST)

# The demo and real kubelets on older Kubernetes releases, which it downloads.
test-versions: install
	set -e; for version in $(VERSIONS); do \
	  BERTH_BIN_DIR=$$($(BIN)/python -c "from berth_sandbox.binaries import *; print(fetch(*packages('$$version')))"); \
	  export BERTH_BIN_DIR; \
	  $(BIN)/berth demo; \
	  $(BIN)/pytest tests/integration/numa -k 'with_the_extender or eks or older'; \
	done

# Every feature at once, under faults: see CONTRIBUTING.md.
soak: install
	$(BIN)/python -m tests.soak --seed $(SEED) --minutes $(MINUTES)

bench: install
	$(BIN)/uv pip install --quiet --python $(BIN)/python -r requirements-bench.txt
	$(BIN)/python -m benchmarks $(BENCH)

# The README's picture, from a drain on the sandbox.
picture: install
	$(BIN)/uv pip install --quiet --python $(BIN)/python -r requirements-bench.txt
	$(BIN)/python -m benchmarks.drain_picture benchmarks/drain.svg

generate: install
	$(BIN)/python -m berth_cli.crds
	$(BIN)/python -m berth_cli.reference
	$(BIN)/python -m grpc_tools.protoc -Iagent --python_out=agent --pyi_out=agent berth_agent/proto/podresources.proto

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header pyproject.toml --group dev -o requirements-dev.txt
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml -c requirements-dev.txt $(SANDBOX_ONLY:%=--no-emit-package %) -o requirements.txt
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --group bench -c requirements-dev.txt -o requirements-bench.txt

include deploy/deploy.mk
