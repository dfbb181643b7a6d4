# Every target sets up what it needs: in the active environment, or else in .venv.
ENV := $(or $(VIRTUAL_ENV),$(CONDA_PREFIX),$(CURDIR)/.venv)
PYTHON := $(ENV)/bin/python
JOBS := $(shell getconf _NPROCESSORS_ONLN)
export PATH := $(ENV)/bin:$(PATH)
# The tests skip pip's minutes of compiling bytecode, so Python must keep what it compiles itself.
unexport PYTHONDONTWRITEBYTECODE

CPP_FILES := $(shell find include src bindings tests examples benchmarks -name '*.cpp' -o -name '*.h' -o -name '*.cu')
# With the folders, so that a deleted file is noticed.
PACKAGE_FILES := pyproject.toml CMakeLists.txt \
  $(shell find cmake include src bindings python -name __pycache__ -prune -o -print)
INSTALLED := $(ENV)/edgewise-installed
TOOLS := $(ENV)/edgewise-tools-installed
BUILT := build/cpp/installed

.PHONY: demo check test test-all built lint lint-python lint-cpp format test-cpp test-sanitized \
  test-races test-python test-differential test-slow test-oldest test-aarch64 test-xla docs bench \
  bench-programs publish know-pyg

demo: $(INSTALLED)
	@"$(PYTHON)" benchmarks/demo.py

# Most stages leave a core idle at times, so two run side by side, and the longest starts first.
check: $(TOOLS)
	$(MAKE) --jobs 2 test-python lint test-cpp MARKERS='not slow and not lengthy'

test: $(TOOLS)
	$(MAKE) --jobs 2 test-python test-sanitized test-races lint test-cpp docs

# All that needs neither a GPU nor a package of the system's.
test-all: test
	$(MAKE) test-differential test-slow test-oldest test-xla

$(PYTHON):
	python3 -m venv "$(ENV)"

# An installed torch is pinned, so that pip fails rather than replaces it.
define pip_install
	@mkdir -p build
	"$(PYTHON)" -m pip list --format=freeze | sed -n '/^torch==/p' > build/constraints.txt
	"$(PYTHON)" -m pip install --quiet --constraint build/constraints.txt $(1)
	@touch "$@"
endef

$(INSTALLED): $(PACKAGE_FILES) | $(PYTHON)
	$(call pip_install,.)

$(TOOLS): requirements-dev.txt | $(PYTHON)
	$(call pip_install,--no-compile --requirement requirements-dev.txt)

# One build serves both the installed package and the C++ tests.
$(BUILT): $(PACKAGE_FILES) $(TOOLS)
	$(call pip_install,--no-compile --no-build-isolation --config-settings=build-dir=build/cpp \
	  --config-settings=cmake.define.EDGEWISE_TESTS=ON \
	  --config-settings=cmake.define.CMAKE_COMPILE_WARNING_AS_ERROR=ON .)
	@touch "$(INSTALLED)"

built: $(BUILT)
	cmake --build build/cpp --parallel $(JOBS)

lint: lint-cpp lint-python

lint-python: $(BUILT)
	ruff check
	ruff format --check
	mypy

lint-cpp: $(TOOLS)
	clang-format --dry-run --Werror $(CPP_FILES)
	cmake -S . -B build/lint -G Ninja --log-level=WARNING -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
	  -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DEDGEWISE_CUDA=OFF -DEDGEWISE_EMULATE_AVX512=OFF \
	  -DEDGEWISE_PYTHON=ON -DEDGEWISE_TESTS=ON -DEDGEWISE_TIDY=ON \
	  -DPython_EXECUTABLE="$(PYTHON)" -Dnanobind_DIR="$$("$(PYTHON)" -m nanobind --cmake_dir)"
	cmake --build build/lint --parallel $(JOBS) --target tidy -- -k 0

docs: $(TOOLS)
	mkdocs build --strict

format: $(TOOLS)
	ruff check --fix-only
	ruff format
	clang-format -i $(CPP_FILES)

run_cpp_tests = ctest --test-dir build/$(1) --parallel $(JOBS) --output-on-failure --no-tests=error

define cpp_tests
	cmake -S . -B build/$(1) -G Ninja --log-level=WARNING -DEDGEWISE_TESTS=ON $(2)
	cmake --build build/$(1) --parallel $(JOBS)
	$(call run_cpp_tests,$(1))
endef

test-cpp: built
	$(call run_cpp_tests,cpp)

SANITIZERS := address,undefined
test-sanitized: $(TOOLS)
	$(call cpp_tests,sanitized,-DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS=-Og \
	  -DEDGEWISE_SANITIZE=$(SANITIZERS))

# Only the tests that need no SIMD kernel, which take minutes to compile. Some ThreadSanitizer
# runtimes cannot start under wide address randomisation, so it is turned off where that is allowed.
test-races: $(TOOLS)
	cmake -S . -B build/races -G Ninja --log-level=WARNING -DEDGEWISE_TESTS=ON \
	  -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS=-Og -DEDGEWISE_SANITIZE=thread
	cmake --build build/races --parallel $(JOBS) --target core_tests
	$(shell setarch -R true 2>/dev/null && echo setarch -R) build/races/tests/cpp/core_tests --gtest_brief=1

# Needs Debian's g++-aarch64-linux-gnu, qemu-user and googletest.
test-aarch64: $(TOOLS)
	$(call cpp_tests,aarch64,--toolchain cmake/aarch64-qemu.cmake)

# The processes share the cores, so threads that spin would hold up each other's work.
MARKERS := not slow
test-python: built
	OMP_WAIT_POLICY=passive EDGEWISE_EMULATOR="$(CURDIR)/build/cpp/tests/cuda" \
	  "$(PYTHON)" -m pytest --quiet --numprocesses $(JOBS) --dist worksteal -m '$(MARKERS)'

DRAWS := 5000
test-differential: $(BUILT)
	EDGEWISE_DRAWS=$(DRAWS) OMP_WAIT_POLICY=passive \
	  "$(PYTHON)" -m pytest --quiet --numprocesses $(JOBS) tests/python/pyg/test_differential.py

# The oldest torch, PyG and pyarrow that pyproject.toml allows, in an environment of their own.
# That pyarrow needs NumPy 1.
OLDEST_ENV := $(CURDIR)/build/oldest
oldest = $(shell sed -n 's/^  "$(1)>=\(.*\)",$$/$(1)==\1/p' pyproject.toml)
test-oldest:
	python3 -m venv "$(OLDEST_ENV)"
	EDGEWISE_CUDA=OFF "$(OLDEST_ENV)/bin/pip" install --quiet --no-compile \
	  --config-settings=build-dir=build/oldest/cpp . $(call oldest,torch) \
	  $(call oldest,torch_geometric) $(call oldest,pyarrow) 'numpy<2' 'pandas<2.2' \
	  pytest pytest-xdist hypothesis scikit-learn tensorboard
	PATH="$(OLDEST_ENV)/bin:$$PATH" OMP_WAIT_POLICY=passive \
	  "$(OLDEST_ENV)/bin/python" -m pytest --quiet --numprocesses $(JOBS) --dist worksteal

# torch_xla needs its own version of torch, and so an environment of its own.
XLA_ENV := $(CURDIR)/build/xla
test-xla:
	python3 -m venv "$(XLA_ENV)"
	"$(XLA_ENV)/bin/pip" install --quiet . torch==2.9.0 torch_xla==2.9.0 pytest hypothesis \
	  pandas scikit-learn tensorboard
	PJRT_DEVICE=CPU TEST_DEVICE=xla "$(XLA_ENV)/bin/pytest" --quiet -rP \
	  tests/python/dispatch/on_device.py tests/python/dispatch/on_xla.py

test-slow: $(INSTALLED) $(TOOLS)
	"$(PYTHON)" -m pytest --quiet -m slow

know-pyg: $(BUILT)
	$(if $(VERSION),,$(error name the release, as in `make know-pyg VERSION=2.8.1`))
	"$(PYTHON)" tools/know_pyg.py $(VERSION)

bench: $(INSTALLED) $(TOOLS)
	"$(PYTHON)" benchmarks/run.py $(OPTIONS)

bench-programs: $(INSTALLED)
	"$(PYTHON)" benchmarks/whole_programs.py $(OPTIONS)

publish: $(INSTALLED) $(TOOLS)
	"$(PYTHON)" benchmarks/publish.py $(OPTIONS)
