PYTHON ?= python3
VENV ?= .venv
CONSTRAINTS ?= constraints.txt
OLDEST_PYTHON ?= python3.10
OLDEST_VENV ?= .venv-oldest
BIN := $(VENV)/bin
OPCHECK := $(BIN)/opcheck
READY := $(VENV)/.installed

.PHONY: run install test test-oldest lint npu-stand-in

# A finding is what opcheck is for, so it does not fail make. Anything else that goes wrong does.
run: $(READY)
	@$(OPCHECK) run --suite torch_npu --exit-zero

install: $(READY)

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadgroup $(PYTEST_FLAGS)

# The real torch_npu wheel, on stand-ins for CANN. Without it the tests of the npu backend skip.
npu-stand-in: $(READY)
	$(BIN)/python tests/cann/build.py > /dev/null

# The oldest Python and torch that pyproject.toml admits, in an environment of their own.
test-oldest:
	$(MAKE) test PYTHON=$(OLDEST_PYTHON) VENV=$(OLDEST_VENV) CONSTRAINTS=constraints-oldest.txt

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(READY): pyproject.toml $(CONSTRAINTS)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint $(CONSTRAINTS) --editable '.[dev]'
	touch $@

include nightly.mk
