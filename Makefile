# Every target installs what it needs, into virtual environments in this directory.

PYTHON ?= $(shell scripts/find-python 11)
PEERS_DIR ?= $(CURDIR)/.peers
export PEERS_DIR

BIN := .venv/bin
COMMA := ,
PYTEST := pytest --numprocesses=auto --dist=loadfile
# These tests need root and real peers, and have targets of their own.
USUAL := $(addprefix --ignore=tests/,interop packages arc7 booted incidents soak)
PIP := -m pip install --quiet --disable-pip-version-check

.PHONY: demo test coverage test-oldest test-packages interop arc7 booted soak lint bench man packages peers

demo: .venv/has-store
	@$(BIN)/perfstore demo

# `make test ON=3.13` runs the tests on that Python, in an environment of its own.
test: $(if $(ON),.venv-$(ON)/has-newest,.venv/has-dev)
	$(<D)/bin/$(PYTEST) $(USUAL)

# numpy's idle threads would spin in each process that a test starts.
test coverage test-oldest interop: export OPENBLAS_NUM_THREADS = 1

# The lines that `make test` never runs, counting its child processes.
coverage: .venv/has-dev
	rm -rf build/coverage
	$(BIN)/coverage run -m $(PYTEST) $(USUAL)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report

# The lowest version of each library that we allow: a compute element on Python 3.9, as EL9 has it,
# and the store on 3.11. Whatever uses SQLite runs on EL9's version of it.
test-oldest: .venv-3.9/has-lowest .venv-3.11/has-lowest
	STORE_PYTHON=$(CURDIR)/.venv-3.11/bin/python \
	  .venv-3.9/bin/$(PYTEST) tests/perflog tests/systemdata tests/perforator
	scripts/with-el9-sqlite .venv-3.9/bin/$(PYTEST) \
	  tests/systemdata/test_jobstages.py tests/systemdata/test_unlocked.py
	scripts/with-el9-sqlite .venv-3.11/bin/$(PYTEST) tests/perfstore

test-packages: .venv/has-dev .venv-3.9/has-lowest .venv-3.12/pyvenv.cfg packages peers
	$(BIN)/$(PYTEST) tests/packages

interop: .venv/has-dev peers
	$(BIN)/pytest --numprocesses=2 --dist=loadfile --durations=10 tests/interop

# Real jobs on ARC 7, in a Debian root that the first run builds. trixie has ARC 7.0, Slurm and
# HTCondor. DEBIAN=forky has ARC 7.2 and Slurm, and we make no packages for it.
DEBIAN ?= trixie
arc7: .venv/has-dev peers
	$(if $(filter trixie,$(DEBIAN)),$(MAKE) packages ONLY=debian13)
	DEBIAN=$(DEBIAN) $(BIN)/python -m tests.arc7.root
	DEBIAN=$(DEBIAN) $(BIN)/pytest tests/arc7

# Our packages under systemd, beside ARC 7, Postfix and Icinga, in a Debian 13 guest.
booted: .venv/has-dev peers
	@scripts/install-debs systemd-container
	$(MAKE) packages ONLY=debian13
	$(BIN)/python -m tests.booted.guest
	$(BIN)/pytest tests/booted

# Nine incidents on ARC 7, each of which must be named. AGAIN=1 judges the last run's records again.
incidents: .venv/has-dev peers
	$(BIN)/python -m tests.arc7.incidents

soak: .venv/has-dev peers
	SOAK_KILLS=1000 $(BIN)/pytest --timeout=0 -s tests/interop/test_soak*.py tests/soak
	FUZZ_EXAMPLES=20000 $(BIN)/pytest --timeout=0 --numprocesses=auto \
	  $$(find tests -name 'test_fuzz*.py')

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-dev .venv/has-bench peers
	@$(BIN)/python -m benchmarks $(ONLY)

man: .venv/has-dev
	$(BIN)/python -m scripts.man_pages
	$(BIN)/python -m scripts.diagnoses_page
	$(BIN)/python -m tests.perflog.internal.records.test_metrics
	$(BIN)/python -m tests.system.test_surface

packages: .venv/has-packages
	@scripts/install-debs build-essential debhelper rpm
	$(BIN)/python packaging/make_packages.py $(ONLY)

peers:
	@scripts/install-peers "$(PEERS_DIR)"

.venv/pyvenv.cfg:
	@test -n "$(PYTHON)" || { \
	  echo "The store needs Python 3.11 or later, with its venv module." >&2; \
	  echo "Install it (EL9: dnf install python3.12; Debian: apt install python3-venv)," >&2; \
	  echo "or name yours: make PYTHON=/path/to/python" >&2; exit 1; }
	"$(PYTHON)" -m venv .venv

.venv/has-%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python $(PIP) --editable '.[$*]'
	@touch $@

.PRECIOUS: .venv-3.%/pyvenv.cfg
.venv-3.%/pyvenv.cfg:
	python=$$(scripts/find-python $* $*) || { python="$(PEERS_DIR)/python3.$*/bin/python"; \
	  micromamba create -qy -p "$(PEERS_DIR)/python3.$*" -c conda-forge python=3.$*; } && \
	  "$$python" -m venv $(@D)

.venv-3.%/has-lowest: pyproject.toml | .venv-3.%/pyvenv.cfg
	sed -nE 's/^ *"([A-Za-z0-9._-]+)>=([0-9.]+).*/\1==\2/p' pyproject.toml > $(@D)/lowest.txt
	$(@D)/bin/python $(PIP) --constraint $(@D)/lowest.txt \
	  --editable '.[test$(if $(filter 9,$*),,$(COMMA)opensearch)]'
	@touch $@

.venv-3.%/has-newest: pyproject.toml | .venv-3.%/pyvenv.cfg
	$(@D)/bin/python $(PIP) --editable '.[test,opensearch]'
	@touch $@
