PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
# A strict editable install links file by file, which lets mypy follow setup.py's mounts. New files need it again.
EDITABLE := --config-settings editable_mode=strict --editable
SOURCE_DIRECTORIES := $(shell find relgraph schemas pipeline training -type d -not -name __pycache__)

.PHONY: demo test lint benchmarks test-gpu benchmark-gpu

demo: .venv/.demo
	$(BIN)/relgraph demo

# By default the files with the fewest tests start last, and those are the slowest, such as the demo.
test: .venv/.test
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy schemas pipeline training relgraph
	cd build && ../$(BIN)/lint-imports --no-logo --no-cache ../pyproject.toml
	$(BIN)/hadolint docker/*.Dockerfile

# DATA is a directory for the public datasets; see docs/performance.md.
benchmarks: .venv/.test
	$(BIN)/python benchmarks/all.py $(DATA) $(ARGS)

# These two install nothing, so they need no network. Without .venv, PYTHON must have relgraph[training] and pytest.
GPU_PYTHON := $(if $(wildcard .venv/.test),$(BIN)/python,$(PYTHON))

test-gpu:
	$(GPU_PYTHON) -c 'import sys, torch; torch.cuda.is_available() or sys.exit("These tests need a CUDA device.")'
	$(GPU_PYTHON) -m pytest tests/gpu --verbose $(ARGS)

benchmark-gpu:
	$(GPU_PYTHON) benchmarks/gpu.py $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.demo: setup.py constraints.txt $(SOURCE_DIRECTORIES) | $(BIN)/pip
	$(INSTALL) $(EDITABLE) '.[pipeline,training]'
	touch $@

.venv/.test: setup.py constraints.txt $(SOURCE_DIRECTORIES) | $(BIN)/pip
	$(INSTALL) $(EDITABLE) '.[dev]'
	touch $@ .venv/.demo
