PYTHON ?= python3
BIN = .venv/bin
PYTEST = PATH="$(CURDIR)/.venv/tools/bin:$$PATH" $(BIN)/pytest

.PHONY: install demo docs reference tutorials behaviours replicate results test test-quick test-long pytest tools test-launch lint

install: .venv/installed

.venv/installed: setup.cfg pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Vestige needs Python 3.11: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@# The pip that comes with Python 3.11 takes a minute longer over these packages.
	$(BIN)/pip install --quiet pip==25.3
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	@# pip would compile on one core. A few packages ship files that are not meant to compile.
	@$(BIN)/python -W ignore -m compileall -qq -j 0 -x '/tests/' .venv/lib platform analysis || true
	@# A tiny study makes Numba compile the simulator and the trainer now, and not in the first real run.
	$(BIN)/vestige run smoke --out .venv/smoke/run --store .venv/smoke/store >/dev/null 2>&1 || echo "The trial run failed: see .venv/bin/vestige run smoke"
	rm -rf .venv/smoke
	touch $@

demo: install
	$(BIN)/vestige run demo --out runs/demo

# Builds the manual into site/.
docs: install
	$(BIN)/mkdocs build

reference: install
	$(BIN)/python -m manual.reference

# Runs the tutorials, and puts their output and pictures into their pages.
tutorials: install
	$(BIN)/python -m manual.tutorials

behaviours: install
	$(BIN)/python -m replication.behaviours

# Measures what replication/runs.yaml lists and replication/results/ lacks: delete a file to measure it again.
replicate: install
	$(BIN)/python -m replication.measure

results: install
	$(BIN)/python -m replication.publish

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint docs pytest

# The tests that start neither Ray nor a browser.
test-quick: install
	$(PYTEST) --numprocesses 2 --dist loadfile -m 'not slow and not tools'

# The tests that need `make tools` join the others once it has been run.
pytest: install
	@sh tests/install-chromium.sh
	$(PYTEST) --numprocesses 2 --dist loadfile --no-loadscope-reorder -m 'not long$(if $(wildcard .venv/tools/installed),, and not tools)'

# Tests that take half a minute or more: whole tutorials, sweeps, clusters and the largest simulations. CI runs them after `make test`.
test-long: install
	$(PYTEST) --numprocesses 2 --dist loadfile --no-loadscope-reorder -m 'long$(if $(wildcard .venv/tools/installed),, and not tools)'

# The linters of launch/, and a real S3 server. This needs micromamba and npm.
tools: .venv/tools/installed

.venv/tools/installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv/tools --channel conda-forge seaweedfs shellcheck
	npm install --silent --global --prefix .venv/tools dockerfile-utils@0.16.3
	touch $@

test-launch: install tools
	$(PYTEST) -m tools tests/project/test_launch.py tests/runtime/test_s3.py
