PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OPCHECK := $(BIN)/opcheck
READY := $(VENV)/.installed

.PHONY: run test lint

# A finding is what opcheck is for, so it does not fail make. Anything else that goes wrong does.
run: $(READY)
	@$(OPCHECK) run --suite torch_npu --exit-zero

test: $(READY)
	$(BIN)/pytest -q -n 2

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

include nightly.mk
