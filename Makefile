# Each target does its own set-up, and skips what is already done.

BIN := .venv/bin
PEERS := ksp_pipeline_tests/peers

.PHONY: install demo test lint bench soak requirements

install: .venv/installed
	@scripts/install-postgres

demo: install
	@exec $(BIN)/ksp up --demo $(ARGS)

# Tests that need the npm peers skip without them.
test: install $(if $(shell command -v npm),$(if $(wildcard $(PEERS)/package.json),$(PEERS)/node_modules))
	$(BIN)/pytest -n auto $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

soak: install
	$(BIN)/python -m ksp_pipeline_tests.soak $(ARGS)

# Pin again after editing pyproject.toml. Existing pins stay, unless ARGS=--upgrade.
requirements: | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make requirements' -o requirements.txt $(ARGS)

$(BIN)/pip:
	@scripts/create-venv

.venv/installed: pyproject.toml requirements.txt $(BIN)/pip
	$(BIN)/python -m pip install --constraint requirements.txt --editable '.[dev,celery]'
	@touch $@

$(PEERS)/node_modules: $(PEERS)/package.json
	cd $(PEERS) && npm install --ignore-scripts --no-package-lock --no-audit --no-fund
	@touch $@
