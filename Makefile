PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
SEED ?= 1
# More than there are cores, as many tests wait.
WORKERS ?= 6
SHOP_ADMIN_PASSWORD ?= admin
COMPILE := $(BIN)/uv pip compile pyproject.toml --all-extras --group test --group check --universal \
	--python-version 3.11 --no-header --no-annotate --quiet

# Container images often set this. The tests start Python hundreds of times, and each start would compile anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo run test check docs conformance soak bench pins

demo: $(INSTALLED)
	ZEEBE_REST_ADDRESS=embedded $(BIN)/python -m example_app.demo

run: $(INSTALLED)
	SHOP_ADMIN_PASSWORD="$(SHOP_ADMIN_PASSWORD)" $(BIN)/fastapi-zeebe dev example_app.main:app $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses $(WORKERS) $(ARGS)

check: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/mkdocs build --strict

conformance: $(INSTALLED)
	CONFORMANCE_ADDRESS="$(ADDRESS)" $(BIN)/pytest tests/conformance

soak: $(INSTALLED)
	$(BIN)/python -m tests.soak --seed $(SEED) --jobs 20000

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

# After a change to the dependencies in pyproject.toml.
pins: $(INSTALLED)
	$(COMPILE) --output-file requirements/dev.txt
	sed -n '/^dependencies/,/^\[tool.hatch/p' pyproject.toml | grep -o '[a-z][][a-z0-9-]*>=[0-9.]*' \
		| sed 's/\[.*\]//; s/>=/==/' | $(COMPILE) --constraints - --output-file requirements/lowest.txt

$(INSTALLED): requirements/dev.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-deps --requirement requirements/dev.txt --editable .
	touch $@
