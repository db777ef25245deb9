PYTHON ?= python3
ONE_IN ?= 1
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -q --numprocesses auto
SANITIZED := build/sanitized
MOSTLY_OTHER_PROGRAMS := cache project report/test_page.py profiles/test_compilers.py fuzz/test_faults.py \
	windows/test_build_tools.py windows/test_debuggers.py windows/test_lto.py macho/test_build_tools.py macho/test_lto.py

.PHONY: build packages demo test test-sanitized test-install fuzz lint bench lock clean

# Always run this after editing a compiled module: the old library would win over the new source.
build: .venv/installed
	$(BIN)/python setup.py --quiet build_ext --inplace

packages:
	@scripts/install-packages

.venv/installed: requirements.lock pyproject.toml | packages
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock
	$(BIN)/pip install --quiet --no-build-isolation --no-deps --editable .
	touch $@

demo: build
	PATH="$(abspath $(BIN)):$$PATH" examples/hello/run build/demo
	PATH="$(abspath $(BIN)):$$PATH" examples/hello/run-macos build/demo

test: build
	$(PYTEST)

# The same tests, on a build that stops at undefined behaviour. It leaves out those that mostly run other programs.
test-sanitized: build
	FERRULE_SANITIZE=undefined $(BIN)/python setup.py --quiet build --build-lib $(SANITIZED)
	$(BIN)/python -m compileall -q $(SANITIZED)
	PYTHONPATH="$(abspath $(SANITIZED))" $(PYTEST) --one-in=$(ONE_IN) $(addprefix --ignore=tests/,$(MOSTLY_OTHER_PROGRAMS))

# Builds the sdist and the wheel, installs them outside the checkout, and runs every command. It compiles everything.
test-install: .venv/installed
	scripts/check-install $(PYTHON)

# Over an hour. Atheris is installed here only, since nothing else needs it.
fuzz: build
	$(BIN)/pip install --quiet 'atheris>=3,<4'
	CC=clang-22 FERRULE_SANITIZE=address,fuzzer-no-link $(BIN)/python setup.py --quiet build --build-lib build/fuzz
	$(BIN)/python -m tests.fuzz seed
	$(BIN)/python -m tests.fuzz sort
	$(BIN)/python -m tests.fuzz damage
	$(BIN)/python -m tests.fuzz guide

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports > build/layers.txt || { cat build/layers.txt; false; }

bench: build
	$(BIN)/python -m benchmarks $(CASES)

lock: .venv/installed
	$(BIN)/uv pip compile --quiet --no-header --no-annotate --universal --python-version 3.11 \
		--all-extras --group dev --output-file requirements.lock pyproject.toml

clean:
	rm -rf build src/ferrule/*.so
