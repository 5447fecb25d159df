# `make help` lists the targets. Whatever they install goes in .cache/ and node_modules/.

CHDB_VERSION := 26.7.3-stable.1
GOLANGCI_VERSION := 2.12.2
BIOME_VERSION := 2.6.12

VERSION = $(shell sed -n 's/^  "version": "\(.*\)",$$/\1/p' clients/node/package.json)
PREFIX ?= $(HOME)/.local
FUZZTIME ?= 10m
FUZZ_SECONDS ?= 600
export CGO_ENABLED := 0

CHDB := .cache/chdb/$(CHDB_VERSION)
GOLANGCI := .cache/golangci-lint-$(GOLANGCI_VERSION)/bin/golangci-lint
BIOME := .cache/biome-$(BIOME_VERSION)/node_modules/.bin/biome
CLIENT_MODULES := clients/node/node_modules/.package-lock.json
BENCH_MODULES := sidecar/bench/node/node_modules/.package-lock.json
CONDA_CREATE := micromamba create --quiet --yes --channel conda-forge --prefix
NPM_QUIET := --no-audit --no-fund --loglevel=error
# One package at a time: each runs real servers, whose timers suffer on a crowded machine.
# The parallel tests within one mostly wait, so more of them run than there are CPUs.
GO_TEST := go test -count=1 -p 1 -parallel 8
# The other packages have no goroutines of their own, and take minutes under the race detector.
CONCURRENT_PACKAGES := ./clients/go/... $(addprefix ./sidecar/internal/,app clickhouse config/... memory/... metrics server/... write/...)
CONCURRENT_E2E := FaultRun$$|Order|Queue|View|Alter|Failover|Shutdown|Reload
# The benchmark's module follows the root module's versions, so Go may bring its go.mod up to date.
IN_BENCH := cd sidecar/bench && GOFLAGS=-mod=mod

.DEFAULT_GOAL := build
.PHONY: help build client demo up test test-go test-node test-parity test-replicated race soak fuzz bench \
	lint lint-go lint-node format install clean need-go need-node need-zookeeper

help: ## List the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: bin/outrigger bin/outrigger-clickhouse client ## Build the commands in bin/, and the Node client

demo: build ## Run the main job end to end; FILES='traces-1.pb logs.json' sends your own
	@node clients/node/demo/main.mjs $(FILES)

up: build ## Leave ClickHouse, the sidecar and the example host running, for your own exporter
	@node clients/node/demo/main.mjs --up

test: test-go test-node test-parity ## Run every test; OTLP_CORPUS=DIR adds your own payloads

test-go: build
	$(GO_TEST) ./...

test-node: build bin/otlpgen
	npm --prefix clients/node test

test-parity: build bin/collector
	$(IN_BENCH) $(GO_TEST) ./...

test-replicated: build need-zookeeper ## Test on two replicas, on Linux x86-64; TEST_REPLICAS=URLS names your own
	$(GO_TEST) -tags replicated ./sidecar/e2e ./sidecar/internal/cli/doctor -run '^TestReplicas$(if $(TEST_REPLICAS),Anywhere)' -parallel 3 -timeout 20m

race: build ## Run the tests of concurrent code under the race detector, which needs a C compiler
	CGO_ENABLED=1 $(GO_TEST) -race $(CONCURRENT_PACKAGES) -skip FiveMinutes
	CGO_ENABLED=1 $(GO_TEST) -race ./sidecar/e2e -run '$(CONCURRENT_E2E)'

soak: build need-zookeeper ## Run the end-to-end tests in their long forms, the fault runs among them
	SOAK=1 $(GO_TEST) ./sidecar/e2e -timeout 60m -v
	SOAK=1 $(GO_TEST) -tags replicated ./sidecar/e2e -run '^TestReplicasInAFaultRun' -parallel 3 -timeout 60m -v

fuzz: build bin/otlpgen ## Run each Go fuzz target for FUZZTIME (10m), and the Node ones for FUZZ_SECONDS (600)
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' protocol sidecar clients/go | while IFS=': ' read -r file _ target; do \
		echo "$$target in $$file"; \
		go test "./$${file%/*}" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1x || exit; \
	done
	cd clients/node && FUZZ_SECONDS=$(FUZZ_SECONDS) node --test test/tape.test.mjs test/trees.test.mjs

bench: build bin/collector bin/bench $(BENCH_MODULES) ## Measure beside the peers; docs/benchmarks.md has the options
	npm --prefix sidecar/bench/node run --silent build
	@bin/bench -only='$(ONLY)' -case='$(CASE)' $(if $(QUICK),-quick) $(if $(PROFILE),-profile) $(if $(PUBLISH),-publish)

lint: lint-go lint-node ## Check all code with golangci-lint, Biome and tsc

lint-go: $(GOLANGCI) need-go
	$(GOLANGCI) run
	$(IN_BENCH) ../../$(GOLANGCI) run

lint-node: $(BIOME) client $(BENCH_MODULES)
	$(BIOME) check --error-on-warnings .
	npm --prefix clients/node run typecheck
	npm --prefix sidecar/bench/node run typecheck

format: $(GOLANGCI) $(BIOME) ## Format all code
	$(GOLANGCI) fmt
	$(BIOME) check --write .

install: bin/outrigger ## Copy the command to PREFIX/bin (~/.local/bin)
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install bin/outrigger '$(DESTDIR)$(PREFIX)/bin/'

clean: ## Remove all that was built or installed
	rm -rf bin dist .cache clients/node/dist clients/node/node_modules sidecar/bench/node/node_modules

# need-go is phony, so these always run, and Go's own cache decides what to rebuild.
bin/outrigger: need-go
	go build -ldflags '-X outrigger/sidecar/internal/cli.version=$(VERSION)' -o $@ ./sidecar/cmd/outrigger

bin/outrigger-clickhouse: need-go $(CHDB)
	go build -o $@ ./sidecar/cmd/outrigger-clickhouse

bin/otlpgen: need-go
	go build -o $@ ./sidecar/internal/testkit/otlpgen/write

bin/collector bin/bench: need-go
	$(IN_BENCH) go build -o ../../$@ ./cmd/$(@F)

client: $(CLIENT_MODULES)
	npm --prefix clients/node run --silent build

%/node_modules/.package-lock.json: %/package-lock.json | need-node
	cd $* && npm ci $(NPM_QUIET)

$(CHDB): | need-node
	@echo "Installing ClickHouse $(CHDB_VERSION) in $(@D); it takes about 600 MB."
	@npm install --prefix $(@D) --no-save $(NPM_QUIET) \
		@chdb/lib-$$(node -p 'process.platform + "-" + process.arch + (process.platform === "linux" ? "-gnu" : "")')@$(CHDB_VERSION)
	@touch $@

# A ready-made linter saves minutes of compiling.
$(GOLANGCI): | need-go
	if command -v micromamba >/dev/null; \
	then $(CONDA_CREATE) '$(abspath $(@D)/..)' golangci-lint=$(GOLANGCI_VERSION); \
	else GOBIN='$(abspath $(@D))' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_VERSION); fi

$(BIOME): | need-node
	npm install --prefix .cache/biome-$(BIOME_VERSION) --no-save $(NPM_QUIET) @biomejs/biome@$(BIOME_VERSION)

need-go:
	@command -v go >/dev/null || { echo "Go is missing. Install Go 1.26 or later: https://go.dev/dl/" >&2; exit 1; }

need-node:
	@command -v npm >/dev/null && node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' || \
		{ echo "Node.js is missing or too old. Install Node.js 20 or later, with npm: https://nodejs.org/" >&2; exit 1; }

need-zookeeper:
	@test -n "$$TEST_REPLICAS" || { test -e /usr/share/java/zookeeper.jar && command -v java >/dev/null; } || \
		{ apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends libzookeeper-java default-jre-headless; }

-include deploy/deploy.mk
