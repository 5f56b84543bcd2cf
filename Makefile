# Every target installs what it needs, into virtual environments in this directory.

PYTHON ?= $(shell scripts/find-python 11)
PEERS_DIR ?= $(CURDIR)/.peers
export PEERS_DIR

BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check

.PHONY: demo test coverage test-oldest interop soak lint bench man peers

demo: .venv/has-store
	@$(BIN)/perfstore demo

test: .venv/has-dev
	$(BIN)/pytest --numprocesses=auto --dist=loadfile --ignore=tests/interop

# The lines that `make test` never runs, counting its child processes.
coverage: .venv/has-dev
	rm -rf build/coverage
	$(BIN)/coverage run -m pytest --numprocesses=auto --dist=loadfile --ignore=tests/interop
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report

# A compute element's packages on Python 3.9, as EL9 has it, against a store on a newer one.
test-oldest: .venv/has-store .venv-3.9/has-test
	.venv-3.9/bin/pytest tests/perflog tests/systemdata tests/perforator

interop: .venv/has-dev peers
	$(BIN)/pytest tests/interop

soak: .venv/has-dev peers
	SOAK_KILLS=1000 $(BIN)/pytest --timeout=0 -s tests/interop/test_soak.py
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
	$(BIN)/python -m tests.perflog.internal.records.test_metrics
	$(BIN)/python -m tests.system.test_surface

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

.venv-3.9/has-test: pyproject.toml
	python=$$(scripts/find-python 9 9) || { python="$(PEERS_DIR)/python3.9/bin/python"; \
	  micromamba create -qy -p "$(PEERS_DIR)/python3.9" -c conda-forge python=3.9; } && \
	  "$$python" -m venv .venv-3.9
	.venv-3.9/bin/python $(PIP) --editable '.[test]'
	@touch $@
