PYTHON ?= python3
SUITE ?= default
BASE ?= HEAD~1
BIN := .venv/bin
export PATH := $(PATH):$(CURDIR)/.venv/tools/bin

# What the default suite needs, and everything.
SOME := .venv/.installed-some
ALL := .venv/.installed-all
EXTRAS_some := sb3,envpool,atari,mujoco,text
EXTRAS_all := all,dev

STUDIES := accuracy calibrate envpool_paper equal_work learning lockstep ppo private_parts ray_cluster restarts scripts sharded tuning

.PHONY: install bench profile gate rivals test test-portable test-windows test-slow test-rivals test-lowest tools lint format docs notebooks microbench repeatability $(STUDIES)

install: $(ALL)

# Parallel jobs that each made this folder would collide.
.venv:
	mkdir $@

.venv/.installed-%: pyproject.toml constraints.txt | .venv
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[$(EXTRAS_$*)]'
	touch $@ $(SOME)

rivals: $(ALL)
	sh bench/set_up_rivals.sh

bench: $(if $(filter full rivals multi-agent jax,$(SUITE)),$(ALL),$(SOME))
	$(BIN)/vecbench run $(SUITE) $(ARGS)

profile: $(SOME)
	$(BIN)/vecbench profile $(ARGS)

gate: $(SOME)
	$(BIN)/vecbench gate bench/gate.toml --base '$(BASE)' --bisect $(ARGS)

tools: install
	sh tests/set_up_tools.sh

# Many tests wait on processes that sleep, so three run at a time.
# Each trial is a new interpreter, which would compile the sources again where Python may not cache them.
test: tools
	$(BIN)/python -m compileall -q backends bench tests/fixtures
	$(BIN)/pytest --numprocesses 3 --dist loadfile -m 'not slow and not rivals and not windows' $(ARGS)

# The code that macOS runs, with what only Linux has taken away.
test-portable: install
	VECBENCH_PORTABLE=1 PYTHONPATH=$(CURDIR)/tests/fixtures $(BIN)/pytest --numprocesses 3 @tests/every_system.txt $(ARGS)

test-windows: install
	sh tests/windows/set_up.sh
	tests/windows/python -m pytest --numprocesses 2 tests/windows @tests/every_system.txt

# xdist would leave the files with one test until last, and the longest test is one of those.
test-slow: tools
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder -m slow $(ARGS)

test-rivals: rivals
	$(BIN)/pytest --numprocesses 2 -m rivals $(ARGS)

# The main job with the lowest version that pyproject.toml admits of each dependency.
LOWEST := .venv/lowest
test-lowest: | .venv
	$(PYTHON) -m venv --clear $(LOWEST)
	{ $(PYTHON) tests/lowest_versions.py; grep '^torch==' constraints.txt; } > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip install --no-compile --progress-bar off --constraint $(LOWEST)/constraints.txt '.[$(EXTRAS_some)]'
	$(LOWEST)/bin/vecbench --help > /dev/null
	$(LOWEST)/bin/vecbench run --help > /dev/null
	$(LOWEST)/bin/vecbench run default --num-envs 2 --workers 2 --rounds 1 --seconds 0.1 --out $(LOWEST)/run
	$(LOWEST)/bin/vecbench profile --env CartPole-v1 --backend sharded --seconds 1 --out $(LOWEST)/profile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --follow-imports skip --cache-dir /dev/null backends/vecbackends/process/windows*.py bench/vecbench/host/portable.py bench/vecbench/host/windows*.py
	$(BIN)/lint-imports --no-cache

format: install
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

docs: install
	$(BIN)/python bench/studies/write_docs.py

notebooks: install
	$(BIN)/jupyter-execute --inplace notebooks/*.ipynb

microbench: install
	$(BIN)/pytest bench/test_throughput.py $(ARGS)

$(STUDIES): install
	$(BIN)/python bench/studies/$@.py $(ARGS)

repeatability: install
	runs=results/repeats-$$(date +%s); \
	for number in 1 2 3 4 5; do $(BIN)/vecbench run default --out $$runs/$$number || exit; done; \
	$(BIN)/python bench/studies/repeatability.py $$runs/*
