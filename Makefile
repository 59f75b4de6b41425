# Each target sets up what it needs in .venv. Only Python 3.11+ and make are required.

PYTHON ?= python3
DIR ?= .
BIN := $(CURDIR)/.venv/bin
ALL := local,cluster,dev
COMPILE := "$(BIN)/python" -m compileall -q console mcp_servers
PINNED := --quiet --constraint requirements.lock
# uv is several times quicker, but only pip follows pip's own mirror and proxy settings.
install = { "$(BIN)/uv" pip install --python "$(BIN)/python" --compile-bytecode $(PINNED) --editable "$(1)" \
	|| "$(BIN)/python" -m pip install $(PINNED) --editable "$(1)"; }

.PHONY: run demo demo-team test test-slow test-live soak lint docs site lock

run: .venv/.run  ## Open the console. DIR is the workspace; ARGS go to `podium`.
	@cd $(DIR) && "$(BIN)/podium" $(ARGS)

demo: .venv/.run  ## Open the console on the refund flow. Needs no model.
	@"$(BIN)/podium" demo

demo-team: .venv/.run  ## Play a recording of a team at work. Needs no model.
	@"$(BIN)/podium" demo team

test: .venv/.dev  ## The quick suite.
	"$(BIN)/pytest" -q -n auto --dist worksteal $(ARGS)

test-slow: .venv/.dev  ## Real models, outside programs, kills and clusters. `.ci/run` installs what they need.
	"$(BIN)/pytest" -q -m slow -n 2 --dist loadfile --durations 10 $(ARGS)

test-live: .venv/.dev  ## A short conversation with each provider whose key is set. It costs a few cents.
	"$(BIN)/pytest" -q -rs tests/live/providers.py $(ARGS)

soak: .venv/.dev  ## Ten detached runs through outages, kills and a reboot; 200 closed terminals.
	PODIUM_SOAK=full "$(BIN)/pytest" -q -s -m slow tests/drivers/unattended/test_soak.py $(ARGS)

lint: .venv/.dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

docs: .venv/.dev  ## Write the generated pages of docs/reference/ from the code.
	"$(BIN)/python" -m scripts.reference

site: .venv/.dev  ## Build the manual into site/.
	"$(BIN)/python" -m mkdocs build --strict

lock: .venv/.dev  ## Pin every dependency, by version only. ARGS=--upgrade takes newer ones.
	"$(BIN)/uv" pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements.lock $(ARGS)

.venv/.made:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Podium needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	@# Debian's Python lacks ensurepip until python3-venv is installed.
	@$(PYTHON) -m venv .venv || { echo "Cannot make a virtual environment. On Debian or Ubuntu: apt install python3-venv"; exit 1; }
	@"$(BIN)/python" -m pip install $(PINNED) uv
	@touch $@

.venv/.run: .venv/.made pyproject.toml requirements.lock
	@echo "Installing Podium into .venv. This takes about a minute, once."
	@$(call install,.[local]) || { echo "Going on without the embedded model."; $(call install,.); }
	@$(COMPILE)
	@touch $@

.venv/.dev: .venv/.made pyproject.toml requirements.lock
	@echo "Installing Podium and its test tools into .venv. This takes about a minute, once."
	@$(call install,.[$(ALL)])
	@$(COMPILE)
	@touch $@ .venv/.run
