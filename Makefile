PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed

.PHONY: reproduce test lab site check-site lock

reproduce: $(READY)
	$(BIN)/mixlib reproduce

test: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m pytest
	$(BIN)/python -m pytest --nbval --nbval-current-env notebooks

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
