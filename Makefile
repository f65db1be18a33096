# Each target installs what it needs into .venv. Pass arguments on with ARGS:
#   make test ARGS="tests/views -k join"        make bench ARGS="--quick point-reads"

PYTHON ?= $(firstword $(foreach name,python3 python3.11 python3.12 python3.13 python3.14,\
	$(shell $(name) -c 'import sys; assert sys.version_info >= (3, 11); print(sys.executable)' 2>/dev/null)))
BIN := .venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
export FLINK_ENV ?= $(CURDIR)/.venv/flink
KERNELS := $(shell find ivm storage wire -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi' -o -name '*.h')

.PHONY: run test kafka bench-kafka flink bench-flink clients console fixture lint format bench asan fuzz soak postgres mariadb clean

run: .venv/kernels.stamp
	@$(BIN)/tidewell demo $(ARGS)

test: .venv/kernels.stamp .venv/tools.stamp postgres mariadb
	$(BIN)/pytest -q -n 2 --dist worksteal $(ARGS)

# Drivers and tools that take a while to install, each run against Tidewell and PostgreSQL.
clients: .venv/kernels.stamp .venv/tools.stamp .venv/clients.stamp postgres
	$(BIN)/pytest -q -n 2 --dist worksteal tests/clients/installed $(ARGS)

# The web console, in Chromium.
console: .venv/kernels.stamp .venv/tools.stamp .venv/console.stamp
	@$(BIN)/python -m tests.support.chromium
	$(BIN)/pytest -q -n 2 --dist worksteal tests/console $(ARGS)

# The same SQL on Apache Flink, which needs Java 17: first the answers, then the speed.
flink: .venv/kernels.stamp .venv/tools.stamp $(FLINK_ENV)/stamp
	$(BIN)/python -m tests.flink.comparison $(ARGS)

bench-flink: .venv/kernels.stamp .venv/tools.stamp $(FLINK_ENV)/stamp postgres
	$(PIP) install --requirement bench/requirements.txt
	$(BIN)/python -m bench nexmark pyflink $(ARGS)

bench-kafka: .venv/kernels.stamp .venv/tools.stamp $(FLINK_ENV)/stamp postgres
	$(BIN)/python -m bench kafka kafka-backlog $(ARGS)

# The Kafka tests against a real broker, which needs Java 17 and Maven.
kafka: .venv/kernels.stamp .venv/tools.stamp postgres
	$(BIN)/pytest -q --kafka tests/kafka $(ARGS)

# The stored data directory of the present format version, which every later version must open.
fixture: .venv/kernels.stamp .venv/tools.stamp
	$(BIN)/python -m tests.formats.make

lint: .venv/tools.stamp
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/tools.stamp
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

bench: .venv/kernels.stamp .venv/tools.stamp postgres
	$(BIN)/python -m bench $(ARGS)

# The kernels' tests under AddressSanitizer and UBSan.
asan: .venv/tools.stamp postgres
	bash .ci/asan $(ARGS)

# The parsers on damaged input, under the sanitizers: ARGS="--seconds 60 --seed 7 text sql"
fuzz: .venv/tools.stamp .venv/libfuzzer.so
	FUZZER=$(CURDIR)/.venv/libfuzzer.so bash .ci/sanitized -m tests.fuzz.run --findings $(CURDIR)/build/findings $(ARGS)

# Every feature at once under kill -9, against PostgreSQL: ARGS="--seconds 600 --seed 7"
soak: .venv/kernels.stamp .venv/tools.stamp postgres
	$(BIN)/python -m tests.soak $(ARGS)

# The reference that tests and benchmarks compare with.
postgres: .venv/package.stamp
	@$(BIN)/python -m tests.support.postgres

# The other database that the jdbc connector is tested with.
mariadb: .venv/package.stamp
	@$(BIN)/python -m tests.support.mariadb

clean:
	rm -rf build dist .venv/kernels.stamp
	find ivm storage wire -name '*.so' -delete

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "Tidewell needs Python 3.11 or later: try make PYTHON=/path/to/python" >&2; exit 1; }
	@command -v $(CC) >/dev/null || { echo "Tidewell needs a C compiler (Debian: build-essential)" >&2; exit 1; }
	$(PYTHON) -m venv .venv || { rm -f $@; exit 1; }

# An editable install builds the kernels too.
.venv/package.stamp: pyproject.toml requirements-dev.txt | $(BIN)/python
	@echo "Installing Tidewell into .venv and compiling its kernels; this takes a few minutes."
	$(PIP) install --constraint requirements-dev.txt setuptools cython numpy
	$(PIP) install --constraint requirements-dev.txt --no-build-isolation --editable .
	@touch $@ .venv/kernels.stamp

.venv/kernels.stamp: $(KERNELS) setup.py | .venv/package.stamp
	@if [ ! -e $@ ] || [ -n "$$(find $^ -newer $@)" ]; then \
		echo "Compiling the kernels."; $(BIN)/python setup.py --quiet build_ext --inplace; fi
	@touch $@

.venv/tools.stamp: requirements-dev.txt | .venv/package.stamp
	$(PIP) install --requirement requirements-dev.txt
	@touch $@

.venv/clients.stamp: $(addprefix tests/clients/installed/,install requirements.txt package-lock.json) | $(BIN)/python
	bash tests/clients/installed/install $(CURDIR)/.venv/clients $(CURDIR)/$(BIN)/python
	@touch $@

.venv/console.stamp: tests/console/requirements.txt | .venv/package.stamp
	$(PIP) install --requirement $<
	@touch $@

# atheris comes with libFuzzer as an archive, for use with sanitizers other than Clang's.
.venv/libfuzzer.so: tests/fuzz/requirements.txt | .venv/package.stamp
	$(PIP) install --requirement $<
	gcc -shared -o $@ -Wl,--whole-archive .venv/lib/*/site-packages/libclang_rt.fuzzer_no_main.a \
		-Wl,--no-whole-archive -l:libstdc++.so.6 -lm

# PyFlink needs an older pyarrow than Tidewell does, so it has an environment of its own.
$(FLINK_ENV)/stamp: | $(BIN)/python
	@command -v java >/dev/null || { echo "Flink needs Java 17 (Debian: openjdk-17-jre-headless)" >&2; exit 1; }
	$(BIN)/python -m venv $(FLINK_ENV)
	$(FLINK_ENV)/bin/python -m pip --disable-pip-version-check --quiet install apache-flink==2.3.0
	@touch $@
