PYTHON ?= python3
BIN := .venv/bin
BUILD := $(if $(filter 1,$(GPU)),gpu,cpu)
REQUIRE := $(if $(filter 1,$(GPU)),--require cuda)
READY := .venv/ready-$(BUILD)
REPORTS = --html report/$(1).html --markdown report/$(1).md --json report/$(1).json

.PHONY: test report lint bench upgrade acceptance docs

test: $(READY)
	$(BIN)/pytest -n auto --maxprocesses 4 $(REQUIRE) $(ARGS)

report: $(READY)
	@mkdir -p report
	$(BIN)/parity run $(REQUIRE) --out report/parity.run $(call REPORTS,parity) $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

upgrade: $(READY)
	$(if $(TO),,$(error usage: make upgrade [FROM=keras==3.15.1] TO=keras==3.16.0))
	@mkdir -p report
	$(BIN)/parity upgrade $(if $(FROM),--from $(patsubst %,'%',$(FROM))) --to $(patsubst %,'%',$(TO)) $(REQUIRE) $(call REPORTS,upgrade) $(ARGS)

acceptance: $(READY)
	$(BIN)/pytest -m acceptance $(ARGS)

bench: $(READY)
	@$(BIN)/python benchmarks/speed $(ARGS)

docs: $(READY)
	$(BIN)/python docs/make_differences.py

$(READY): pyproject.toml requirements/pinned.txt requirements/gpu.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements/$(if $(REQUIRE),gpu,pinned).txt -e .
	@touch $@
