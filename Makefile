# Every target sets up what it needs: Debian packages, a virtual environment and the C libraries.

PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
PYTEST_IN_PARALLEL := XSCHED_CFLAGS=-Werror $(BIN)/pytest --numprocesses=3 --dist=loadfile \
	--no-loadscope-reorder
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test lint test-frameworks test-long test-clients test-engines test-gpu gpu-kit
.PHONY: test-models test-pythons soak bench native clean needs-run needs-test

demo: .venv/installed native
	$(BIN)/xsched demo

test: .venv/installed-dev native
	$(PYTEST_IN_PARALLEL)

lint: .venv/installed-dev native
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy tools/build_native.py
	tools/format_c.sh --check

test-frameworks: .venv/installed-frameworks native
	$(PYTEST_IN_PARALLEL) -m 'frameworks and not (clients or models or soak)'

test-long: .venv/installed-dev native
	tools/fetch_drivers.sh
	$(PYTEST_IN_PARALLEL) -m 'long and not (clients or frameworks or soak)'

test-clients: .venv/installed-frameworks native
	tools/fetch_clients.sh
	tools/fetch_vulkan_clients.sh
	tools/fetch_ports.sh
	$(PIP) 'numba-cuda[cu13]'
	$(BIN)/pytest -m clients

test-engines: .venv/installed-dev native
	tools/fetch_engines.sh
	$(PIP) --editable '.[kubernetes]'
	$(BIN)/pytest -m engines tests/engines

test-gpu:
	@PYTHON=$(PYTHON) tools/test_gpu.sh '$(or $(REPORT),build)' $(API)

gpu-kit: .venv/installed
	tools/make_gpu_kit.sh $(KIT_PYTHON)

test-models: .venv/installed-frameworks native
	@tools/require_packages.sh yosys
	$(PIP) transformers pillow
	$(BIN)/pytest -m models

test-pythons: .venv/installed-dev native
	$(BIN)/pytest -m pythons

soak: .venv/installed-dev native
	tools/fetch_lavapipe.sh
	$(BIN)/pytest -m soak
	$(BIN)/pytest -m 'not soak' tests/faults tests/core \
		tests/opencl/test_manners.py tests/opencl/test_slices.py

bench: .venv/installed-frameworks native
	@tools/require_packages.sh libclblast1 clpeak
	$(PIP) transformers opencv-python-headless openmm
	tools/fetch_vulkan_clients.sh
	tools/fetch_ports.sh
	$(BIN)/python -m benchmarks

# The byte code is for where PYTHONDONTWRITEBYTECODE would make every start compile it again.
native: .venv/installed
	@CFLAGS=-Werror $(BIN)/python tools/build_native.py
	@$(BIN)/python -m compileall -q xsched platforms backends tools/autogen

needs-run:
	@tools/require_packages.sh gcc libc6-dev python3-venv pocl-opencl-icd ocl-icd-opencl-dev

needs-test: needs-run
	@tools/require_packages.sh g++ binutils clinfo iverilog sqlite3 libsqlite3-dev \
		libvulkan-dev libze-dev xvfb xauth x11-utils \
		mesa-vulkan-drivers glslc vulkan-validationlayers vulkan-tools zsh fish

.venv/installed: pyproject.toml $(wildcard tools/launcher/*) xsched/native/host/settings.c | needs-run
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) hatchling --editable .
	touch $@

# Compiling all of these packages takes a minute, so only what the tests import gets byte code.
unexport PYTHONDONTWRITEBYTECODE
.venv/installed-dev: .venv/installed | needs-test
	$(PIP) --no-compile --editable '.[dev,cuda]'
	touch $@

# PyTorch is pinned so that its CPU build is taken where the index has one.
.venv/installed-frameworks: .venv/installed-dev
	$(PIP) --no-compile --editable '.[ray,test-runtimes]' torch==2.13.0
	touch $@

clean:
	git clean -fdX
