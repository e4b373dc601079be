# Each target sets up what it needs: uv in .tools, and then the project in .venv.
UV ?= $(or $(shell command -v uv),.tools/bin/uv)
BIN := .venv/bin

.PHONY: demo test lint docs notebooks check-notebooks pictures benchmarks

demo: .venv/runtime
	$(BIN)/bayesinf run models/top_discovery.py --seed 1

test: .venv/test
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs site

# In a container the only user is often root. The server still needs its token, on localhost.
notebooks: .venv/notebooks
	$(BIN)/jupyter lab $(if $(filter 0,$(shell id -u)),--allow-root) notebooks

check-notebooks: .venv/test
	ls notebooks/*.ipynb | xargs -n 1 -P 2 $(BIN)/jupyter execute

pictures: .venv/notebooks
	$(BIN)/python docs/pictures.py
	$(BIN)/jupyter nbconvert --execute --inplace --ExecutePreprocessor.record_timing=False notebooks/*.ipynb

benchmarks: .venv/benchmarks
	$(BIN)/python -m compileall -q bayesinf
	$(BIN)/python benchmarks/run.py $(ONLY)

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/python -m pip install --quiet uv

.venv/runtime: pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python '>=3.12' .venv
	$(UV) pip install --quiet --compile-bytecode --python .venv --editable .
	touch $@

.venv/%: .venv/runtime
	$(UV) pip install --quiet --compile-bytecode --python .venv --group $*
	touch $@
