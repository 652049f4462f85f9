PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
READY := .venv/ready-cpu
REPORTS = --html report/$(1).html --markdown report/$(1).md --json report/$(1).json
REPORT = $(BIN)/parity run $(2) --out report/$(1).run $(call REPORTS,$(1)) $(ARGS)
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4
TORCH_INDEX := .venv/torch-index-reached

.DEFAULT_GOAL := test
.PHONY: test test-long lean report lint bench upgrade acceptance survey docs

ifeq ($(GPU),1)
# torch and JAX use CUDA 13 and TensorFlow uses CUDA 12, whose wheels overwrite each other. Each has an environment.
ON = --python .venv/$(1)/bin/python --require cuda
UPGRADED := $(if $(filter tensorflow% tf-% tf_%,$(FROM) $(TO)),gpu-tensorflow,gpu)
UPGRADE := $(BIN)/parity upgrade $(call ON,$(UPGRADED))
upgrade: .venv/$(UPGRADED)/ready

test: $(READY) .venv/gpu/ready .venv/gpu-tensorflow/ready
	$(PYTEST) $(call ON,gpu) $(ARGS)
	$(PYTEST) $(call ON,gpu-tensorflow) --ignore tests/harness $(ARGS)

# A finding in the first report does not keep the second from being written.
report: $(READY) .venv/gpu/ready .venv/gpu-tensorflow/ready
	@mkdir -p report
	$(call REPORT,parity,$(call ON,gpu)); first=$$?; \
	$(call REPORT,parity-tensorflow,$(call ON,gpu-tensorflow)) && exit $$first
else
# Other releases of torch come from PyTorch's index of CPU builds, if the install could reach it.
UPGRADE = if [ -e $(TORCH_INDEX) ]; then export UV_TORCH_BACKEND=$${UV_TORCH_BACKEND:-cpu}; fi; $(BIN)/parity upgrade

test: $(READY)
	$(PYTEST) $(ARGS)

report: $(READY)
	@mkdir -p report
	$(call REPORT,parity)
endif

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

upgrade: $(READY)
	$(if $(TO),,$(error usage: make upgrade [FROM=keras==3.15.1] TO=keras==3.16.0))
	@mkdir -p report
	$(UPGRADE) $(if $(FROM),--from $(patsubst %,'%',$(FROM))) --to $(patsubst %,'%',$(TO)) $(call REPORTS,upgrade) $(ARGS)

test-long: $(READY)
	$(PYTEST) -m 'long and not acceptance' $(ARGS)

lean: $(READY)
	$(BIN)/python benchmarks/corpus $(ARGS)

acceptance: $(READY)
	$(BIN)/pytest -m acceptance $(ARGS)

bench: $(READY)
	@$(BIN)/python benchmarks/speed $(ARGS)

survey: $(READY)
	$(BIN)/python -m parity.tools.survey $(ARGS)

docs: $(READY)
	$(BIN)/python docs/make_losses.py
	$(BIN)/python docs/make_differences.py
	$(BIN)/python docs/make_releases.py

$(READY): .python-version pyproject.toml requirements/pinned.txt
	$(PYTHON) -m venv .venv
	requirements/cpu-torch.sh $(BIN) requirements/pinned.txt $(TORCH_INDEX)
	$(BIN)/pip install --quiet -r requirements/pinned.txt -e .
	@touch $@

.venv/%/ready: requirements/%.txt requirements/pinned.txt | $(READY)
	$(PYTHON) -m venv --clear .venv/$*
	.venv/$*/bin/pip install --quiet -r $<
	@touch $@
