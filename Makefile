PYTHON ?= python3
BIN = .venv/bin

.PHONY: install demo behaviours replicate results test test-launch lint

install: .venv/installed

.venv/installed: setup.cfg pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Vestige needs Python 3.11: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	@# pip would compile on one core. A few packages ship files that are not meant to compile.
	@$(BIN)/python -W ignore -m compileall -qq -j 0 .venv/lib platform analysis || true
	touch $@

demo: install
	$(BIN)/vestige run demo --out runs/demo

behaviours: install
	$(BIN)/python -m vestige.offline.behaviours

# Measures what replication/runs.yaml lists and docs/results/ lacks: delete a file to measure it again.
replicate: install
	$(BIN)/python -m replication.measure

results: install
	$(BIN)/python -m replication.publish

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	@sh tests/install-chromium.sh
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not tools'

# The linters of launch/, and the store on a real S3 server. This needs micromamba and npm.
.venv/tools/installed: | install
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv/tools --channel conda-forge seaweedfs shellcheck
	npm install --silent --global --prefix .venv/tools dockerfile-utils@0.16.3
	touch $@

test-launch: .venv/tools/installed
	PATH="$(CURDIR)/.venv/tools/bin:$$PATH" $(BIN)/pytest -m tools tests/test_launch.py tests/test_s3.py
