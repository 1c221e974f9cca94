# Each target does its own set-up, and needs only Python and Rust.
#
# The Python environment and cargo's output are kept outside the clone, so that another clone does
# not download and build it all again. Give runs that overlap in time different caches.
MASKWRIGHT_CACHE ?= $(HOME)/.cache/maskwright
CARGO_TARGET_DIR ?= $(MASKWRIGHT_CACHE)/target
PYTHON ?= python3
FUZZ_SECONDS ?= 600
# The cargo profile of the Python package, and extra arguments for pytest or a benchmark.
PROFILE ?= quick
ARGS ?=

VENV := $(MASKWRIGHT_CACHE)/venv
# The environment holds only dependencies. The package is built from this clone and installed here.
SITE := $(CURDIR)/target/site
RUN := PATH="$(SITE)/bin:$(VENV)/bin:$$PATH" PYTHONPATH="$(SITE):$(CURDIR)"
PIP := "$(VENV)/bin/python" -m pip --disable-pip-version-check install --quiet --no-compile

export MASKWRIGHT_CACHE CARGO_TARGET_DIR

.PHONY: demo test test-rust test-python test-servers test-vllm test-c test-free-threaded lint fuzz bench package wheel sources
.NOTPARALLEL:

demo: needs-demo package
	@$(RUN) maskwright generate --schema examples/demo.schema.json \
		"Extract the order as JSON: Ada Lovelace (ada@example.com) ordered 3 notebooks for delivery to London."

test: test-rust test-python

test-rust: sources
	cargo test --workspace --exclude maskwright-python --features maskwright/tokenizers
	cargo run --quiet --package maskwright --features tokenizers --example sample

test-python: needs-dev package
	$(RUN):"$$(support/install_llama_cpp)" python -m pytest $(ARGS)

test-servers: needs-dev package
	$(RUN) tests/vllm/run --release 0.36.0
	$(RUN) MASKWRIGHT_SITE="$(SITE)" tests/sglang/run

test-vllm: needs-demo package
	$(RUN) tests/vllm/run $(ARGS)

test-c: needs-dev sources
	$(RUN) crates/maskwright-c/tests/run

test-free-threaded: sources
	.ci/free-threaded $(ARGS)

lint: needs-dev sources
	cargo fmt --all --check
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	$(RUN) cargo clippy --workspace --all-features --all-targets -- --deny warnings
	cargo clippy --manifest-path fuzz/Cargo.toml --all-targets -- --deny warnings
	$(RUN) ruff format --check .
	$(RUN) ruff check .
	"$(VENV)/bin/mypy"

fuzz: sources
	fuzz/run $(FUZZ_SECONDS) $(ARGS)

bench: needs-bench wheel
	$(RUN) python benches/compare.py $(ARGS)

package: needs-demo sources
	@echo "Building maskwright" >&2
	@rm -rf "$(SITE)" target/wheel
	@$(RUN) maturin build --quiet --profile $(PROFILE) --compatibility off --out target/wheel >&2
	@$(PIP) --no-deps --target "$(SITE)" target/wheel/*.whl >&2

# The wheel for releases and benchmarks, built with profile-guided optimization, in target/wheel.
wheel: needs-demo sources
	@rm -rf "$(SITE)" target/wheel
	$(RUN) .ci/wheel --compatibility off --out target/wheel >&2
	@$(PIP) --no-deps --target "$(SITE)" target/wheel/*.whl >&2

# Installs one of pyproject.toml's dependency groups, unless it is there already.
needs-%:
	@"$(VENV)/bin/python" -c "import pip" 2>/dev/null || $(PYTHON) -m venv --clear "$(VENV)"
	@cmp -s pyproject.toml "$(VENV)/$*.toml" || { \
		echo "Installing the $* dependencies in $(VENV); the first time, this takes minutes" >&2 && \
		$(PIP) "pip>=25.1" && $(PIP) --group $* && cp pyproject.toml "$(VENV)/$*.toml"; } >&2

# Cargo goes by modification times, and would take a newer build of another clone for this one's.
# So when the cache last saw other sources, the crate that all others depend on is marked as changed.
sources:
	@mkdir -p "$(CARGO_TARGET_DIR)"
	@now="$(CURDIR) $$(find crates fuzz -name '*.rs' -not -path '*/target/*' | sort | xargs cat | cksum)"; \
	[ "$$now" = "$$(cat "$(CARGO_TARGET_DIR)/sources" 2>/dev/null)" ] || { \
		touch crates/maskwright-grammar/src/lib.rs && echo "$$now" > "$(CARGO_TARGET_DIR)/sources"; }
