PYTHON ?= python3
OUTSIDE_PYTHON ?= python3.12
VENV := .venv
PIP := $(VENV)/bin/python -m pip install --quiet --constraint requirements.txt
PYTEST := OMP_NUM_THREADS=1 $(VENV)/bin/pytest --numprocesses=2 --dist=worksteal
LIBRARIES := libegl1 libgl1 libusb-1.0-0
SLURM := slurm-wlm munge iproute2
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: demo test test-all test-cluster test-outside install system check format requirements

demo: $(VENV)/.core
	$(VENV)/bin/aric demo

test: install system
	$(PYTEST) -m 'not slow'

test-all: install system
	$(PYTEST)

# Submits to a real Slurm on loopback, which the tests start and stop.
test-cluster: install
	@test -x /usr/sbin/slurmctld -a -x /usr/sbin/munged \
	  || { $(AS_ROOT) apt-get update -qq; $(AS_ROOT) apt-get install -qqy --no-install-recommends $(SLURM); }
	OMP_NUM_THREADS=1 $(VENV)/bin/pytest tests/launch/test_cluster.py

# Checks data sets with the real lerobot, and the VLM client with a real server. They need Python 3.12 and several GB.
test-outside: install
	test -d .venv-outside || { $(OUTSIDE_PYTHON) -m venv .venv-outside \
	  && .venv-outside/bin/pip install --quiet 'lerobot[dataset]' 'transformers[serving]' num2words scipy; }
	ARIC_OUTSIDE=.venv-outside $(VENV)/bin/pytest tests/demos

install: $(VENV)/.dev

# Open3D needs these. Where they cannot be installed, they are named.
system: install
	@$(VENV)/bin/python -c 'import open3d' 2>/dev/null \
	  || { $(AS_ROOT) apt-get update -qq; $(AS_ROOT) apt-get install -qqy $(LIBRARIES); } \
	  || { echo "Install the system libraries that Open3D needs. On Debian they are: $(LIBRARIES)" >&2; exit 1; }

check: install
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

format: install
	$(VENV)/bin/ruff check --fix-only .
	$(VENV)/bin/ruff format .

# Needs uv.
requirements:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-header --no-annotate -o requirements.txt

$(VENV)/bin/python:
	$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info < (3, 14) else "aric needs Python 3.11 to 3.13: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

# ur_rtde has no wheel for some platforms. The demo then stops short of the virtual cell.
$(VENV)/.core: pyproject.toml requirements.txt | $(VENV)/bin/python
	$(PIP) --only-binary ur-rtde,embreex --editable '.[robot]' || $(PIP) --editable .
	touch $@

$(VENV)/.dev: pyproject.toml requirements.txt | $(VENV)/bin/python
	$(PIP) --editable '.[dev]'
	touch $(VENV)/.core $@
