PYTHON ?= python3
SUITE ?= default
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install bench test lint format microbench accuracy

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[all,dev]'
	touch $@

bench: install
	$(BIN)/vecbench run $(SUITE) $(ARGS)

test: install
	$(BIN)/pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

microbench: install
	$(BIN)/pytest bench/test_throughput.py $(ARGS)

accuracy: install
	$(BIN)/python bench/accuracy.py $(ARGS)
