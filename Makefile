PYTHON ?= python3
BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check

.PHONY: install demo test test-fast test-slow test-xgboost-ray lint format stub benchmark constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/longnote demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --durations 15
	$(MAKE) test-xgboost-ray

test-fast: install
	$(BIN)/pytest --numprocesses 2 -m 'not cluster and not download and not slow and not xgboost_ray'

test-slow: install
	$(BIN)/pytest -m slow

# An environment for a few older libraries, which borrows the rest from the first.
define borrowing
$(BIN)/python -m venv --without-pip $1
$(BIN)/python -c "import site; print(*site.getsitepackages())" \
	> "$$($1/bin/python -c "import site; print(site.getsitepackages()[0])")/borrowed.pth"
endef

.venv-xgboost-ray/installed: .venv/installed
	$(call borrowing,.venv-xgboost-ray)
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

# Run it after a change to a command's settings.
stub: install
	$(BIN)/python -c "from longnote.api import stub; print(stub(), end='')" > src/longnote/__init__.pyi

# The peers' ONNX and OpenVINO back ends need transformers 4.
.venv-peers/installed: .venv/installed
	$(call borrowing,.venv-peers)
	.venv-peers/bin/python $(INSTALL) 'sentence-transformers[onnx,openvino]<5.3' 'optimum-intel<2'
	touch $@

# make benchmark DATA=folder [ONLY='fresh_text nodes']
benchmark: .venv-peers/installed
	$(BIN)/python $(INSTALL) --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks.speed $(DATA) runs/speed $(ONLY) --peers-python .venv-peers/bin/python

# Record what is installed as the tested versions. A local tag such as +cpu would tie them to one index.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt
