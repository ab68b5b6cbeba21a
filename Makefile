PYTHON ?= python3
BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check

.PHONY: install demo test test-slow test-xgboost-ray lint format benchmark constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/longnote demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --durations 15

test-slow: install
	$(BIN)/pytest -m slow

# xgboost_ray needs an old xgboost, so it has an environment of its own. That borrows the rest from the first.
.venv-xgboost-ray/installed: .venv/installed
	$(BIN)/python -m venv --without-pip .venv-xgboost-ray
	$(BIN)/python -c "import site; print(*site.getsitepackages())" \
		> "$$(.venv-xgboost-ray/bin/python -c "import site; print(site.getsitepackages()[0])")/borrowed.pth"
	.venv-xgboost-ray/bin/python $(INSTALL) --no-compile --editable '.[xgboost-ray]'
	touch $@

test-xgboost-ray: .venv-xgboost-ray/installed
	.venv-xgboost-ray/bin/python -m pytest -m xgboost_ray

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# make benchmark NOTES=notes.parquet
benchmark: install
	$(BIN)/python $(INSTALL) --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python benchmarks/encoder.py $(NOTES)

# Record what is installed as the tested versions. A local tag such as +cpu would tie them to one index.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt
