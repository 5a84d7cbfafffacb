PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed

.PHONY: reproduce test test-oldest test-newest test-arithmetic faults lab site check-site lock

# Runs the tests and validates the notebooks, with the Python of the given environment.
define run-tests
	$(1)/bin/python -m pytest
	$(1)/bin/python -m pytest --nbval --nbval-current-env notebooks
endef

reproduce: $(READY)
	$(BIN)/mixlib reproduce

test: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(call run-tests,.venv)

# The lowest or the highest versions that pyproject.toml allows, in an environment that is built afresh.
test-oldest: RESOLUTION := lowest-direct
test-newest: RESOLUTION := highest
test-oldest test-newest: test-%:
	$(PYTHON) -m venv --clear .venv-$*
	.venv-$*/bin/python -m pip install --quiet uv
	.venv-$*/bin/uv pip install --quiet --python .venv-$* --resolution $(RESOLUTION) \
		--only-binary :all: --editable ".[site,test]"
	$(call run-tests,.venv-$*)

# numba, OpenBLAS and NumPy round as on an x86-64 processor with AVX2 and no AVX-512, such as most laptops have.
test-arithmetic: export NUMBA_CPU_NAME := haswell
test-arithmetic: export NUMBA_CPU_FEATURES :=
test-arithmetic: export OPENBLAS_CORETYPE := Haswell
test-arithmetic: export NPY_DISABLE_CPU_FEATURES := X86_V4 AVX512_ICL AVX512_SPR
test-arithmetic: $(READY)
	$(call run-tests,.venv)

faults: $(READY)
	$(BIN)/python tests/faults.py

lab: $(READY)
	$(BIN)/jupyter-lab notebooks/00-index.ipynb

site: $(READY)
	$(BIN)/mixlib site

# Needs Chromium. Playwright is large and only this uses it, so it is not in the lock file.
check-site: site
	$(BIN)/python -m pip install --quiet "playwright>=1.66,<2"
	$(BIN)/python tests/browser.py site

# For maintainers; needs uv. One file serves every Python from 3.11 on, through markers.
lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-annotate --no-header --quiet --output-file requirements.lock

$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "mixlib needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-deps --only-binary :all: --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
