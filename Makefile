# The ssh that scripts/fetch-openssh.sh unpacks when the machine has none.
export PATH := $(PATH):$(CURDIR)/.tools/openssh/bin

PACKAGES ?= ./...
# The race detector about doubles the tests' time.
RACE ?= $(CI)
# It begins first, so that the others run beside it.
SLOWEST := $(if $(filter ./...,$(PACKAGES)),./integration)
ENGINES ?= dask parsl submitit ray torchrun redis
# The released commits, oldest first. make compat holds today's source to each of them.
RELEASES ?= ced0144a1d0f13f0156d52ee65bac2508ae581cf
# A Debian suite and an architecture.
VM ?= bookworm-$(shell go env GOARCH)
SCRIPTS := .ci/run $(wildcard scripts/*.sh)

.PHONY: help build demo test compat simulate stress fuzz bench lint cross dist test-install test-vm openssh clean

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## build bin/pool
	go build -o bin/pool ./cmd/pool

demo: build ## start a lab on loopback, run workers in it, and leave nothing
	bin/pool demo

test: openssh ## run every test (PACKAGES=./sshpool/... for fewer; RACE=1 with the race detector, as in CI)
	scripts/test.sh $(if $(RACE),-race) -count=1 -parallel 4 -timeout 20m $(SLOWEST) $(PACKAGES)

compat: openssh ## check that nothing of a release is gone, and that it shares a host with today's build
	@set -e; for commit in $(RELEASES); do \
		release=$$(scripts/fetch-release.sh $$commit); \
		scripts/compare-api.sh "$$release"; \
		POOL_TEST_RELEASE=$$release scripts/test.sh -tags compat -count=1 -parallel 4 -run '^TestCompat' ./integration; \
	done

simulate: ## 1,000,000 operations under faults on hosts in memory (OPS=50000 for fewer, SEED=9001 for others)
	scripts/simulate.sh $(or $(OPS),1000000) $(or $(SEED),1)

stress: openssh ## 10,000 operations under faults on real sshd (SEED=7 for another run)
	go test -count=1 -timeout 2h -v ./integration -run "UnderFaults" -stress.ops 10000 -stress.seed $(or $(SEED),1)

fuzz: ## fuzz each parser (FUZZTIME=10m for longer)
	scripts/fuzz.sh $(or $(FUZZTIME),20s)

bench: openssh ## measure pool beside its peers (needs pdsh, clustershell, pssh, parallel, rsync and micromamba)
	go test -count=1 -timeout 1h -tags bench -v ./integration -run '^TestBench'
	go test -run '^$$' -bench 'LoadConfig|OnePlacement|Journal' ./sshpool ./sshpool/internal/placement ./sshpool/internal/agent/usage
	scripts/fetch-engine.sh dask >/dev/null
	go test -count=1 -tags bench,engines -v ./integration/engines -run '^TestBench'

test-engines: openssh ## run real Dask, Parsl, submitit, Ray, torchrun and Redis on real sshd (ENGINES=dask for one); needs micromamba
	@set -e; for engine in $(ENGINES); do \
		prefix=$$(scripts/fetch-engine.sh $$engine); \
		scripts=$$(find integration/engines/testdata -name "$${engine}_*.py"); \
		[ -z "$$scripts" ] || "$$prefix/bin/mypy" --strict --no-error-summary --allow-untyped-calls --cache-dir "$$prefix/mypy" $$scripts; \
	done
	scripts/test.sh -tags engines -count=1 -parallel 3 -timeout 20m -run "(?i)^Test($$(echo $(ENGINES) | tr ' ' '|'))" ./integration/engines

test-vm: openssh ## logout, reboot, power cut and memory limits on Debian under QEMU (VM=trixie-amd64 for another); needs debootstrap, and root once
	scripts/build-vm.sh $(VM)
	scripts/test.sh -tags vm -count=1 -timeout 30m ./integration/vm -vm.image $(VM)

lint: ## run go vet and golangci-lint, and the linters of the shell, JavaScript and Python
	go vet -tags bench,compat,engines,install,vm $(PACKAGES)
	scripts/golangci-lint.sh run $(PACKAGES)
	@command -v shellcheck >/dev/null || { echo "make lint needs shellcheck: install the package of that name" >&2; exit 1; }
	shellcheck $(SCRIPTS)
	scripts/lint-js.sh
	scripts/lint-python.sh

cross: ## check that everything compiles for macOS and arm64
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build ./...
	CGO_ENABLED=0 GOOS=linux GOARCH=arm64 go build ./...

# The last v* tag and the distance from it or, before any tag, the commit.
dist: export VERSION ?= $(shell git describe --match 'v[0-9]*' --tags --always --dirty | sed -e 's/^v//' -e t -e 's/^/0.0.0-g/')
dist: ## build the release archives and packages into dist/
	scripts/goreleaser.sh release --snapshot --clean

test-install: dist openssh ## start and stop a node with each way of installing pool
	go mod download
	scripts/test.sh -tags install -count=1 ./integration/install

openssh: ## fetch sshd and ssh into .tools if this machine lacks them
	@scripts/fetch-openssh.sh

clean: ## remove what the other targets made
	rm -rf bin dist .tools
