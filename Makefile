PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALLED = $(VENV)/.installed

# The tests start many processes, each of which would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-long versions test-versions lint benchmark gpu-check arm-check

run: $(INSTALLED)
	$(BIN)/gpuscreen serve

# Three workers keep two cores busy while tests wait for servers.
# Work stealing keeps each worker's tests in order, so that it sets up few fixtures twice.
# Idle BLAS threads would spin on the cores that the other workers need.
ONE_BLAS_THREAD = OPENBLAS_NUM_THREADS=1
PYTEST = $(ONE_BLAS_THREAD) $(BIN)/pytest --numprocesses 3 --dist worksteal
# These drive a browser, start servers of their own, compile from nothing, or interpret GPU code.
LONG_TESTS = tests/browser \
	$(addprefix tests/service/test_,access.py crashes.py jobs.py limits.py schema.py storage.py) \
	tests/test_module_interfaces.py::test_a_queued_job_keeps_its_gene_sets_over_a_restart \
	tests/cli/test_compile.py tests/engine/test_instruction_sets.py \
	$(wildcard tests/*/test_gpu_*.py) tests/correlation/test_dense_screens.py

test: $(INSTALLED)
	$(PYTEST) $(addprefix --ignore=,$(LONG_TESTS)) $(addprefix --deselect=,$(LONG_TESTS))

test-long: $(INSTALLED)
	$(PYTEST) $(LONG_TESTS)

# What rests most on other libraries: files, tables, figures, the service and Dask.
QUICK_TESTS = tests/io/test_read.py tests/io/test_read_formats.py \
	tests/io/test_read_large.py::test_a_sparse_store_may_omit_chunks_of_zeros \
	tests/io/test_read_r.py tests/io/test_read_single_cell.py tests/io/test_packing.py \
	tests/io/test_write.py tests/io/test_write_results.py tests/cli/test_commands.py \
	tests/report tests/runtime/test_kernel_cache.py tests/service/test_routes.py \
	tests/test_module_interfaces.py::test_modules \
	tests/correlation/test_cluster.py::test_an_address_serves_too_and_edges_stream_to_a_file
OLDEST = $(VENV)/oldest
IMAGE = $(VENV)/image
OLDEST_PYTHON = $(shell sed -n 's/^requires-python = ">=\(.*\)"/\1/p' pyproject.toml)
# That of Debian 13, on which docker/Dockerfile builds.
IMAGE_PYTHON = 3.13
UV = $(BIN)/uv --quiet
DEPENDENCIES = --only-binary :all: --requirements pyproject.toml --extra dask --extra postgres

versions: $(OLDEST)/.installed $(IMAGE)/.installed

test-versions: versions
	$(MAKE) --jobs 2 --keep-going --output-sync quick-oldest quick-image

quick-image: QUICK_TESTS += \
	'tests/cli/test_examples.py::test_a_pipeline_takes_a_sheet_a_second_matrix_and_gene_sets[Snakefile]'
quick-%:
	PATH="$(abspath $(VENV)/$*/bin):$$PATH" $(ONE_BLAS_THREAD) \
		pytest --quiet -p no:cacheprovider $(QUICK_TESTS)

# Each dependency at its lower bound in pyproject.toml.
$(OLDEST)/.installed: $(INSTALLED)
	$(UV) venv --clear --python $(OLDEST_PYTHON) $(@D)
	$(UV) pip install --python $(@D) --resolution lowest-direct $(DEPENDENCIES)
	$(UV) pip install --python $(@D) --group quick-test --editable .
	touch $@

# The latest of each, as in the image. Without micromamba, uv finds or downloads that Python.
$(IMAGE)/.installed: $(INSTALLED)
ifneq ($(shell command -v micromamba),)
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --channel conda-forge \
		python=$(IMAGE_PYTHON)
else
	$(UV) venv --clear --python $(IMAGE_PYTHON) $(@D)
endif
	$(UV) pip install --python $(@D) $(DEPENDENCIES)
	$(UV) pip install --python $(@D) --group quick-test --editable . snakemake
	touch $@

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes @biomejs/biome@2.6.12 ci --error-on-warnings

benchmark: $(INSTALLED)
	$(UV) pip install --python $(VENV) --group benchmark
	$(BIN)/python -m benchmarks

GPU_TESTS = tests/engine/test_devices.py tests/engine/test_gpu_compile.py \
	tests/engine/test_gpu_kernels.py tests/engine/test_gpu_benchmark.py \
	tests/engine/test_gpu_drivers.py tests/correlation/test_gpu_screens.py \
	tests/correlation/test_dense_screens.py tests/changes/test_kernels.py

# Installs nothing. $(PYTHON) needs CuPy, Triton, Numba, SciPy, pandas, pyarrow, psutil,
# threadpoolctl and pytest. Given the number of cores, gpuscreen does not ask joblib for it.
# Modules are tested only if graspologic-native is there too.
gpu-check: export NUMBA_NUM_THREADS ?= $(shell nproc)
gpu-check:
	$(PYTHON) -c "from gpuscreen.engine import devices; print(devices.choose('gpu').hardware)"
	$(PYTHON) -m pytest $(GPU_TESTS)
	$(PYTHON) -m benchmarks --tables gpu

arm-check: $(INSTALLED)
	tests/engine/arm_check.sh $(BIN)/python

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet 'uv>=0.14'
	$(UV) pip install --python $(VENV) --editable . --group test --group lint
	touch $@
