# Every target installs what it lacks. Tools go to a cache outside the checkout (see infra/with.sh).
WITH := infra/with.sh
CARGO := cargo --locked
# Without Lighthouse the other four tools still work, so a failure here stops nothing.
SETUP := $(WITH) node -- target/release/porthole setup || echo "Going on without audits."
TEST_NEEDS := chromium chromedriver curl-and-jq packages python-apps searx
BENCH_NEEDS := $(if $(filter fidelity,$(ONLY)),tesseract) $(if $(filter-out fidelity main questions,$(or $(ONLY),all)),python-peers) \
  $(if $(filter session load,$(or $(ONLY),session)),iproute2)
# Clippy compiles the workspace's own crates, so that one build both lints them and produces the test executables.
LINTING_CARGO := env RUSTC_WORKSPACE_WRAPPER=clippy-driver $(CARGO)
WORKER_SOURCES := $(foreach crate,common/recipe common/wire edge/gateway edge/worker,$(crate)/src $(crate)/Cargo.toml)
SCRIPT_PROJECTS := $(dir $(shell find browser-node edge -name tsconfig.json))
# Directories are listed too, so that deleting a file counts as a change.
list_inputs = $(shell find $(1))
# Cargo would otherwise look for make's job server, and warn that it is closed.
unexport MAKEFLAGS MFLAGS

.DELETE_ON_ERROR:
.PHONY: run test test-quick lint edge build worker bench train soak fuzz dist deploy

run:
	$(WITH) rust chromium -- $(CARGO) build --release --package porthole
	$(SETUP)
	target/release/porthole serve

# The Worker and the rest are built side by side, since each leaves a core idle at times.
test:
	$(WITH) rust packages -- $(MAKE) --jobs=2 worker lint
	$(WITH) $(TEST_NEEDS) memory-tmpdir -- $(LINTING_CARGO) test --workspace $(ARGS)

# The unit tests, the in-process gateway tests and a few with a browser. It needs no Worker.
test-quick:
	$(WITH) rust -- $(LINTING_CARGO) build --workspace --bin porthole --tests
	E2E_QUICK=1 $(WITH) chromium packages memory-tmpdir -- $(LINTING_CARGO) test --workspace --tests $(ARGS)

lint: target/lint/scripts target/lint/deployment
	$(WITH) rust -- cargo fmt --all --check
	$(WITH) packages -- oxlint --deny-warnings
	CARGO_BUILD_WARNINGS=deny $(LINTING_CARGO) build --workspace --all-targets --keep-going
	$(or $(CARGO_TARGET_DIR),target)/debug/check-imports

# Each file in target/lint records a check that passed, which runs again only when its inputs change.
target/lint/scripts: $(call list_inputs,$(SCRIPT_PROJECTS)) package-lock.json Makefile
	set -e; for project in $(SCRIPT_PROJECTS); do $(WITH) packages -- tsc --project $$project; done
	mkdir -p $(@D) && touch $@

target/lint/deployment: $(call list_inputs,.ci .github infra) Makefile
	$(WITH) shellcheck -- shellcheck .ci/run infra/*.sh
	$(WITH) deployment-linters -- helm lint --strict infra/helm
	$(WITH) deployment-linters -- actionlint .github/workflows/*.yml
	mkdir -p $(@D) && touch $@

edge: build
	$(SETUP)
	$(WITH) chromium packages -- infra/edge.sh target/release/porthole

build: worker
	$(CARGO) build --release --package porthole

# The tests and benchmarks run the bundle that wrangler would upload.
worker: target/worker-bundle/index.js

target/worker-bundle/index.js: edge/worker/build/index.js wrangler.toml package-lock.json
	$(WITH) packages -- wrangler deploy --dry-run --outdir $(@D)
	touch $@

edge/worker/build/index.js: $(call list_inputs,$(WORKER_SOURCES)) Cargo.toml Cargo.lock infra/with.sh Makefile
	$(WITH) rust worker-tools -- worker-build --profile worker edge/worker
	touch $@

bench: build
	$(WITH) chromium packages $(BENCH_NEEDS) -- $(CARGO) run --release --package porthole-bench --bin bench -- $(ONLY) $(abspath $(PAGES))

# Writes the weights of the main-content model. CAPTURES names a directory that caches the rendered pages.
train:
	$(WITH) rust chromium -- $(CARGO) run --release --package porthole-bench --bin train -- $(abspath $(PAGES) $(CAPTURES))

soak: build
	$(WITH) chromium packages -- $(CARGO) run --release --package porthole-bench --bin soak

fuzz:
	$(WITH) rust -- infra/fuzz.sh $(or $(SECONDS),300)

dist:
	$(WITH) rust -- $(CARGO) build --release --package porthole
	infra/dist.sh target/release/porthole target/dist

deploy: build
	$(WITH) packages -- infra/deploy.sh target/release/porthole
