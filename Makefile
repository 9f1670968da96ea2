# Every target first sets up .venv, and can be run again.
PYTHON ?= python3
BIN := .venv/bin

# CuPy for the CUDA version of the NVIDIA driver, if there is one.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA [A-Za-z ]*Version: *\([0-9]*\).*/\1/p')
GPU_EXTRA := $(if $(CUDA),$(if $(filter 12,$(CUDA)),cuda12,cuda13))
COMMA := ,
RUN_EXTRAS := mpich$(if $(GPU_EXTRA),$(COMMA)$(GPU_EXTRA))
TEST_EXTRAS := $(RUN_EXTRAS),test$(if $(GPU_EXTRA),,$(COMMA)nvrtc)

# A strict editable install links each file, so it is made again when a folder gains or loses one.
PACKAGES := setup.cfg pyproject.toml $(shell find hpcsim apps -type d ! -name __pycache__)
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check \
	--config-settings editable_mode=strict --editable
# Where Python may write no bytecode, as in many containers, every start would compile hpcsim anew.
COMPILE = $(BIN)/python -m compileall -q build/__editable__.*

SHARED_TEST = $(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist loadfile

# Tests start more ranks than a small machine has cores.
MPI_TEST = MPIR_CVAR_ENABLE_HEAVY_YIELD=1 $(BIN)/mpirun -n $$ranks \
	$(BIN)/python -m mpi4py -m pytest -q -x -p no:cacheprovider --with-mpi -m "mpi$(1)"

.PHONY: demo test test-long test-cluster test-sanitizer lint test-wheel test-install
.PHONY: docs benchmark clean

demo: .venv/installed
	$(BIN)/mpirun -n 2 $(BIN)/python -m hpcsim run niederer --output results/demo --overwrite

test: .venv/installed-for-tests
	$(SHARED_TEST) -m "not long and not mpi and not cluster and not install"
	$(SHARED_TEST) --with-mpi -m "mpi and not long"
	ranks=3; $(call MPI_TEST, and not long)

test-long: .venv/installed-for-tests
	$(BIN)/python -m pytest -q -m long
	for ranks in 2 4 7 8; do $(call MPI_TEST) || exit; done

# As root, with Debian's slurm-wlm, munge and iproute2. All runs in network namespaces of its own.
test-cluster: .venv/installed-for-tests
	$(BIN)/python -m pytest -q -m cluster
	$(BIN)/python benchmarks/delay.py

# With the CUDA toolkit's compute-sanitizer. TESTS selects, as in TESTS='tests/steps -k fusion'.
# CuPy raises the errors of CUDA's calls itself, and expects some of them. Its pool would hide an
# access past an array, and commands that tests start would have it, so those go unchecked.
TESTS ?= tests
SANITIZER ?= compute-sanitizer
SANITIZE = $(SANITIZER) --error-exitcode 1 --launch-timeout 0 --target-processes application-only \
	--report-api-errors no $(1) $(BIN)/python -m pytest -q --with-mpi -m "gpu and not long" $(TESTS)

test-sanitizer: .venv/installed-for-tests
	$(call SANITIZE,--tool memcheck --padding 256) --no-gpu-pool
	$(call SANITIZE,--tool racecheck)

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The built wheel, in an environment of its own, outside the checkout.
test-wheel: .venv/installed-for-tests
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	$(BIN)/python -m build --outdir "$$work" . > "$$work/build.log" || { cat "$$work/build.log"; exit 1; }; \
	$(BIN)/python -m venv "$$work/env"; cd "$$work"; \
	env/bin/pip install --quiet --disable-pip-version-check "$$(echo hpcsim-*.whl)[$(RUN_EXTRAS)]"; \
	env/bin/mpirun -n 2 env/bin/python -m hpcsim run niederer; \
	env/bin/hpcsim run diffusion; \
	env/bin/hpcsim run pagerank; \
	env/bin/mpirun -n 2 env/bin/hpcsim run cryoem-demo --set count=150 --set box_px=24 --set snr=0.5 --set iterations=3; \
	env/bin/hpcsim cryoem --help > /dev/null; \
	env/bin/python -c 'import json; error = json.load(open("results/cryoem-demo/summary.json"))["results"]["median_pose_error_deg"]; assert error < 7, error'; \
	env/bin/python -c 'import json; times = json.load(open("results/niederer/summary.json"))["results"]["activation_ms"]; assert 41.8 < times["P8"] < 43.8, times'

# Each way of installing. It needs Debian's openmpi-bin, and Pythons that any user may run.
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.14
test-install: .venv/installed-for-tests
	OLDEST_PYTHON='$(OLDEST_PYTHON)' NEWEST_PYTHON='$(NEWEST_PYTHON)' \
		$(BIN)/python -m pytest -q -m install $(FLAGS)

docs: .venv/installed
	$(BIN)/python docs/settings.py > docs/settings.md

benchmark: .venv/installed
	$(BIN)/python benchmarks/run.py $(FLAGS)

clean:
	rm -rf .venv build dist *.egg-info

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("hpcsim needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/installed: .venv/pyvenv.cfg $(PACKAGES)
	$(INSTALL) '.[$(RUN_EXTRAS)]'
	$(COMPILE)
	touch $@

.venv/installed-for-tests: .venv/pyvenv.cfg $(PACKAGES)
	$(INSTALL) '.[$(TEST_EXTRAS)]'
	$(COMPILE)
	touch $@ .venv/installed
