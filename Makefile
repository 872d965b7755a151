PYTHON ?= python3
BIN := .venv/bin
PAGE := edge/office/report/page

# Python compiles just the modules that are used, once, which is far quicker than pip compiling them all.
unexport PYTHONDONTWRITEBYTECODE
# Deno checks the report's scripts. Its version is pinned, so it need not look for a newer one.
export DENO_NO_UPDATE_CHECK = 1

.PHONY: test pytest demo lint chromium

test: lint pytest

pytest: chromium .venv/installed
	command -v chromium >/dev/null || $(BIN)/playwright install --only-shell chromium
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

# The report is tested in a browser. Root gets the system's while the venv is being made; others get Playwright's.
chromium:
	-command -v chromium >/dev/null || [ "$$(id -u)" != 0 ] || \
		{ apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium >/dev/null; }

demo: .venv/installed
	$(BIN)/railedge demo --out demo

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deno lint --config tests/deno.jsonc $(PAGE)/*.js
	$(BIN)/deno check --config tests/deno.jsonc $(PAGE)/*.js

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("The pinned versions need Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile -r requirements.txt
	$(BIN)/pip install --quiet --no-deps -e .
	touch $@
