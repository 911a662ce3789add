# Each target sets up what it needs in .venv, from the lock.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

# Tests start many processes, and each would otherwise compile fednas anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test gpu lint install lock reference

demo: $(READY)
	$(BIN)/fednas demo --out runs/demo-$$(date +%Y%m%d-%H%M%S)

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 -rs

# With DATA and TEST, folders of images, it also runs the GPU benchmark.
gpu: $(READY)
	$(BIN)/pytest -m gpu -rs
	$(if $(DATA),$(BIN)/python simulations/images.py $(DATA) $(TEST) --device cuda --seconds 540)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(READY)

$(READY): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@

# Run it after changing a command or an option.
reference: $(READY)
	$(BIN)/python docs/reference.py

# Pins what is installed now. To upgrade a package, install the new version first.
lock:
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.lock
