PYTHON ?= python$(shell cat .python-version)
PROFILE ?= quick
# To use an environment that is already set up, name its scripts folder: make test BIN=$CONDA_PREFIX/bin
BIN ?= .venv/bin
READY := $(if $(filter .venv/bin,$(BIN)),.venv/ready)
INSTALL_SITE := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[site]"
TEST_JOBS ?= 2
BENCHMARKS ?= busy files step large jobs inference features study stack
# One benchmark that misses its limit does not stop the others.
benchmark = missed=; for name in $(1); do $(BIN)/python -m benchmarks.$$name || missed="$$missed $$name"; done; \
	test -z "$$missed" || { echo "Failed:$$missed"; exit 1; }
GPU_CHECK := -p profile quick -p size paper -p steps 300

.PHONY: study test verify bench gpu-check publish site

study: $(READY)
	$(BIN)/denoise run --profile $(PROFILE)

test: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses $(TEST_JOBS) --dist worksteal --durations 15

verify: $(READY)
	$(INSTALL_SITE)
	$(BIN)/pytest -m slow
	@$(call benchmark,jobs busy large stack fitting)

bench: $(READY)
	@$(call benchmark,$(BENCHMARKS))

gpu-check: $(READY)
	$(BIN)/python -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'torch finds no CUDA GPU.')"
	$(BIN)/pytest -m cuda tests/test_devices.py
	$(BIN)/python -m benchmarks.step
	$(BIN)/denoise run 02 $(GPU_CHECK) -p w_vgg 0 --retrain --out out/gpu-check
	$(BIN)/denoise run 03 $(GPU_CHECK) -p losses l1 --retrain --out out/gpu-check

publish: $(READY)
	$(BIN)/python -m tools.publish

site: $(READY)
	$(INSTALL_SITE)
	$(BIN)/python -m tools.site

.venv/ready: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable ".[test]"
	touch $@
