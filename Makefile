# Each target sets up what it needs in .venv. They need Python 3.11 or newer and a C++20 compiler.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
RUN := PATH="$(BIN):$$PATH"
JOBS := $(shell getconf _NPROCESSORS_ONLN)

PACKAGE := CMakeLists.txt $(shell find cpp python -type f -not -name '*.pyc')
CPP := $(shell find cpp tests examples benchmarks -name '*.cpp' -o -name '*.hpp')

.PHONY: demo test bench lint sanitize docs coverage
.PRECIOUS: .venv/group-%

demo: .venv/rmcore .venv/group-demo
	$(BIN)/python examples/demo.py build/demo.png

test: .venv/rmcore .venv/group-test
	$(call ctest,build/tests,-O2)
	$(RUN) pytest

bench: .venv/rmcore .venv/group-bench
	$(RUN) python benchmarks/run.py $(ARGS)

lint: .venv/group-build .venv/group-test .venv/group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP)
	printf '%s\n' $(filter %.cpp,$(CPP)) | xargs -P $(JOBS) -I{} $(BIN)/clang-tidy --quiet {} -- \
	  -std=c++20 -Icpp/include -Icpp -Itests/cpp -DRMCORE_KERNEL_ISA=baseline \
	  $$($(BIN)/python -m pybind11 --includes | sed 's/-I/-isystem /g')

docs: .venv/rmcore .venv/group-docs
	$(RUN) mkdocs build

# A copy of the package that counts its lines is built apart. Both suites count for the core.
COVERAGE := $(CURDIR)/build/coverage
coverage: .venv/group-build .venv/group-coverage
	mkdir -p $(COVERAGE)/python
	find $(COVERAGE) -name '*.gcda' -delete
	$(call ctest,$(COVERAGE)/tests,-O1 --coverage)
	$(RUN) CXXFLAGS="-O1 --coverage" python -m pip install --quiet --no-build-isolation --no-deps \
	  --upgrade --target $(COVERAGE)/site -C build-dir=$(COVERAGE)/extension \
	  -C cmake.build-type=None .
	$(RUN) coverage erase
	$(RUN) PYTHONPATH=$(COVERAGE)/site coverage run -m pytest $(ARGS)
	$(RUN) coverage combine --quiet
	$(RUN) coverage report
	$(RUN) gcovr $(COVERAGE) --filter cpp/ --merge-lines --merge-mode-functions separate \
	  --gcov-ignore-parse-errors negative_hits.warn_once_per_file \
	  -j $(JOBS) --txt --html-details $(COVERAGE)/core.html

# For the threaded drivers: make sanitize SANITIZERS=thread
SANITIZERS ?= address,undefined
sanitize: .venv/group-build
	$(call ctest,build/sanitize,-O1 -g1 -fsanitize=$(SANITIZERS) -fno-sanitize-recover=all)

# $(call ctest,directory,compiler flags)
define ctest
$(RUN) cmake -S . -B $1 -G Ninja -DRMCORE_TESTS=ON -DRMCORE_STRICT=ON -DCMAKE_CXX_FLAGS="$2"
$(RUN) cmake --build $1 -j $(JOBS)
$(RUN) ctest --test-dir $1 -j $(JOBS) --output-on-failure
endef

.venv/ready:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	touch $@

.venv/group-%: pyproject.toml .venv/ready
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

# Without isolation the build directory stays valid, so a change recompiles only what it touches.
.venv/rmcore: .venv/group-build $(PACKAGE)
	$(RUN) python -m pip install --quiet --no-build-isolation -C build-dir=build/python .
	touch $@
