PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo lowest test test-slow reproduce reference bench gpu constraints

# Both StereoSet multiple-choice tasks on a sample, and their report.
demo: $(VENV)/installed
	rm -rf build/demo
	$(BIN)/lm_eval --model hf-prefix --model_args pretrained=google/flan-t5-base \
		--tasks stereoset_mcsb_implicit,stereoset_mcsb_explicit --limit 150 \
		--metadata bias_prompt=plain bias_table=short \
		--log_samples --output_path build/demo
	$(BIN)/lm-eval-bias report build/demo -o build/demo/report.html

# The demo, on the lowest version of each dependency that pyproject.toml allows.
lowest:
	$(PYTHON) -m venv --clear build/lowest
	sed -n '/^dependencies = /,/^]/s/^ *"\([^[>]*\)[^>]*>=\([^,"]*\).*/\1==\2/p' pyproject.toml > build/lowest/pins.txt
	build/lowest/bin/python -m pip install --quiet --constraint build/lowest/pins.txt .
	touch build/lowest/installed
	$(MAKE) demo VENV=build/lowest

test: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(PYTEST) -m "not slow"

# Long simulations, and tests that start several processes or a server with a real model.
test-slow: $(VENV)/installed-dev
	$(PYTEST) -m slow

reproduce: $(VENV)/installed
	$(INSTALL) minicons==0.3.39
	failed=0; for name in reproduce bias_bench word_l2r; do $(BIN)/python benchmarks/$$name.py || failed=1; done; exit $$failed

reference: $(VENV)/installed
	$(BIN)/python benchmarks/reference.py

bench: $(VENV)/installed
	$(INSTALL) minicons==0.3.39
	set -e; for name in prefix generation masked concurrency overhead reporting verdict; do $(BIN)/python benchmarks/$$name.py; done
	$(BIN)/python benchmarks/commands.py $(if $(LIMIT),--limit $(LIMIT))

gpu: $(VENV)/installed
	$(BIN)/python benchmarks/gpu.py

# Pins what is installed in $(VENV), which should have passed `make test`.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable --exclude minicons --exclude wonderwords | sed 's/+.*//' > constraints.txt

$(VENV)/installed: pyproject.toml constraints.txt $(wildcard startup/*.*)
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(INSTALL) --editable '.[dev]'
	touch $@
