PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALLED = $(VENV)/.installed

# The tests start many processes, each of which would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-long lint benchmark gpu-check arm-check

run: $(INSTALLED)
	$(BIN)/gpuscreen serve

# Three workers keep two cores busy while tests wait for servers.
# Work stealing keeps each worker's tests in order, so that it sets up few fixtures twice.
PYTEST = $(BIN)/pytest --numprocesses 3 --dist worksteal
# These drive a browser, kill servers or compile for other processors.
LONG_TESTS = tests/browser tests/service/test_crashes.py tests/engine/test_instruction_sets.py

test: $(INSTALLED)
	$(PYTEST) $(addprefix --ignore=,$(LONG_TESTS))

test-long: $(INSTALLED)
	$(PYTEST) $(LONG_TESTS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes @biomejs/biome@2.6.12 ci --error-on-warnings

benchmark: $(INSTALLED)
	$(BIN)/pip install --quiet --group benchmark
	$(BIN)/python -m benchmarks

GPU_TESTS = tests/engine/test_devices.py tests/engine/test_gpu_compile.py \
	tests/engine/test_gpu_kernels.py tests/engine/test_gpu_benchmark.py \
	tests/engine/test_gpu_drivers.py tests/correlation/test_gpu_screens.py

# Installs nothing. $(PYTHON) needs CuPy, Triton, Numba, SciPy, pandas, pyarrow, psutil,
# threadpoolctl and pytest. Given the number of cores, gpuscreen does not ask joblib for it.
gpu-check: export NUMBA_NUM_THREADS ?= $(shell nproc)
gpu-check:
	$(PYTHON) -c "from gpuscreen.engine import devices; print(devices.choose('gpu').hardware)"
	$(PYTHON) -m pytest $(GPU_TESTS)
	$(PYTHON) -m benchmarks --tables gpu

arm-check: $(INSTALLED)
	tests/engine/arm_check.sh $(BIN)/python

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade 'pip>=25.1'
	$(BIN)/pip install --quiet --editable . --group test --group lint
	touch $@
