PYTHON ?= python3
BIN := .venv/bin

EXTRA ?= cuda13

.PHONY: demo test test-slow lint docs accelerator

demo: .venv/installed
	$(BIN)/python experiments/demo.py

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

test-slow: .venv/installed-dev
	$(BIN)/pytest -q -n 2 -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -q -e '.[dev,docs,plot,sklearn]'
	touch $@

# The tests and the benchmarks that need no R, on the first device that JAX finds.
# Give JAX's extra for the hardware: make accelerator EXTRA=cuda13
accelerator: .venv/installed-dev
	$(BIN)/pip install -q 'jax[$(EXTRA)]'
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/pytest -q -n 2 --dist loadfile
	$(BIN)/python -m experiments.benchmarks.accelerator
	$(BIN)/python -m experiments.benchmarks.breadth
	$(BIN)/python -m experiments.benchmarks.small_fits --alone
	$(BIN)/python -m experiments.park.study --output "$$(mktemp -d)"
