PYTHON ?= python3
VENV ?= .venv
# The release that the project is tested on.
TORCH ?= torch==2.13.0
BIN = $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/installed
	$(BIN)/quatrope ground examples/room.json "the chair closest to the window"

test: $(VENV)/installed
	$(BIN)/pytest -q -n 2

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q "$(TORCH)"
	$(BIN)/pip install -q -e ".[dev]"
	touch $@
