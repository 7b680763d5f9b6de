app_version := $(shell sed -n 's/^appVersion: //p' charts/rollout-guardian/Chart.yaml)
VERSION ?= $(app_version)
REPOSITORY ?= ghcr.io/rollout-guardian/rollout-guardian
PROJECT_URL ?= https://github.com/rollout-guardian/rollout-guardian
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
IMG ?= $(REPOSITORY):$(VERSION)
ARCH ?= $(shell go env GOARCH)

# docs/design/testing.md explains these.
export K8S_VERSION E2E_KUBECONFIG E2E_LOAD_IMAGE
RACE ?=
RUN ?= .
SKIP ?=
SUITES ?= $(addprefix ./test/suites/,faults install restarts outage plugin delivery)
# The quick targets play a third of each table. SHORT= plays all.
SHORT ?= -short
KEEP ?=
TESTFLAGS ?=
K8S_VERSIONS ?= 1.25.3 1.30.3 1.34.3 1.37.2
FAULTS ?= 100
REPORTS ?= testdata/reports
# Picks the slices of long tables that the quick targets play. Each commit plays other ones.
export SEED ?= $(shell printf %d 0x$$(git rev-parse --short=7 HEAD 2>/dev/null || echo 1))
FIRST_SCHEDULE ?= 1
SIMULATED ?= 100000
DEPTH ?= 2
REPLAYS ?= 24
FUZZTIME ?= 10m

# tool builds a program that hack/tools pins, and gives its path.
tool = "$$(go -C hack/tools/$(1) tool -n $(1))"
race = $(if $(RACE),-race)
# The tests need no kustomize plugins, and link in half the time without Go's plugin package.
tags = -tags=kustomize_disable_go_plugin_support
# Scenarios mostly wait, so many more of them than there are cores can run at once. Beyond this, their polling slows them all.
go_test = go test $(tags) -count=1 -parallel=24 -timeout=30m -run '$(RUN)' $(TESTFLAGS)
# These start no goroutines, so the race detector would only slow them down.
pure = ./api/... ./internal/engine/... ./internal/plugin/warnings ./internal/plugin/sarif ./test/docs
impure = $$(go list ./cmd/... ./controllers/... ./internal/... ./test/harness/cluster | grep -vxF "$$(go list $(pure))")
# These scenarios use each goroutine of the controller: the workers, the watches, the logs, the fences and the Helm releases.
concurrent = TestLeaderLockIsRepaired|SeveralStalePods|WaitersOwnLog|FixedConfigMap|OldLeaderIsFenced|SecretsThatALoopLeaks|TestWorkloadLabels|TestMetrics|WaitSurvives
untagged = $$(grep -rl --include='*.go' -E '^//go:build !(e2e|chaos|upgrade)' . | xargs -n 1 dirname | sort -u)
chart = charts/rollout-guardian
generated = api config charts docs

.PHONY: help
help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-14s %s\n", $$1, $$2}' Makefile

.PHONY: build
build: ## Build bin/manager and bin/kubectl-guard.
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)' -o bin/ ./cmd/...

.PHONY: image
image: ## Write the image IMG to dist/image.tar. Needs no container engine.
	CGO_ENABLED=0 GOOS=linux GOARCH=$(ARCH) go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)' -o dist/linux-$(ARCH)/manager ./cmd/manager
	go -C hack/tools/image run . -binary '$(CURDIR)/dist/linux-$(ARCH)/manager' -arch $(ARCH) -tag '$(IMG)' -output '$(CURDIR)/dist/image.tar'

.PHONY: dist
dist: ## Write the chart, install.yaml, the images and the plugin's archives to dist/release.
	@VERSION='$(VERSION)' REPOSITORY='$(REPOSITORY)' PROJECT_URL='$(PROJECT_URL)' PLATFORMS='$(PLATFORMS)' hack/dist.sh

.PHONY: demo
demo: ## Break a rollout on a local control plane and watch the repair. KEEP=1 leaves it running.
	@echo 'Building the demo (about 2 minutes on 2 cores the first time). It builds each other program when it needs it.'
	@go build -o bin/demo ./test/demo
	@exec bin/demo $(if $(KEEP),-keep)

.PHONY: seed
seed:
	@echo 'To play the same slices again, pass SEED=$(SEED).'

.PHONY: unit
unit: seed ## Run the tests that need no cluster.
	go test $(tags) -run '$(RUN)' $(TESTFLAGS) $(pure) $(if $(RACE),,./test/sim $(impure))
	$(if $(RACE),go test $(tags) -race -run '$(RUN)' $(TESTFLAGS) $(impure))

.PHONY: test
test: unit scenarios ## Run the unit tests, and the scenarios on a real control plane. Needs no root.

.PHONY: scenarios
scenarios: seed ## Run only the scenarios.
	go run $(race) ./test/harness/prepare
	@echo 'Running the scenarios. They take about 4 minutes on 2 cores.'
	$(go_test) $(race) $(SHORT) -parallel=32 -skip '$(SKIP)' ./test/suites/scenarios

.PHONY: suites
suites: seed ## Run the other tests that need a control plane: faults, restarts, outages, the chart and delivery tools.
	go run $(race) ./test/harness/prepare -argo
	$(go_test) $(race) $(SHORT) -p=4 $(SUITES)

.PHONY: race
race: ## Run the unit tests, and the scenarios that use each goroutine, with the race detector.
	$(MAKE) unit RACE=1
	$(MAKE) scenarios RACE=1 RUN='$(concurrent)'
	$(MAKE) suites RACE=1 SUITES=./test/suites/faults RUN=EvictionThatIsPutOff

.PHONY: test-versions
test-versions: ## Run the scenarios on each of K8S_VERSIONS. All but the newest need micromamba.
	for version in $(K8S_VERSIONS); do \
		export K8S_VERSION=$$version && go run ./test/harness/prepare && $(go_test) ./test/suites/scenarios || exit 1; done

.PHONY: faults
faults: seed ## Play incidents under FAULTS random faults, in the order that SEED gives.
	go run ./test/harness/prepare
	go test -count=1 -parallel=32 -timeout=60m $(tags),chaos -run TestChaos ./test/suites/faults -faults=$(FAULTS) -v $(TESTFLAGS)

.PHONY: simulate
simulate: ## Play SIMULATED faults against a model of Kubernetes, from FIRST_SCHEDULE on. make unit plays a slice.
	$(go_test) -v -run TestRandomSchedules ./test/sim -faults=$(SIMULATED) -first=$(FIRST_SCHEDULE) $(TESTARGS)

.PHONY: simulate-all
simulate-all: ## Simulate every sequence of DEPTH faults at the points of a Recreate and its undo.
	$(go_test) -v -timeout=0 -run TestEveryInterleaving ./test/sim -depth=$(DEPTH)

.PHONY: simulate-bugs
simulate-bugs: ## Put old bugs back, one at a time, and see the simulation find each.
	$(go_test) -v -run 'TestOldBugsAreFound/$(RUN)' ./test/sim -teeth

.PHONY: simulate-real
simulate-real: ## Play REPLAYS simulated schedules on a real control plane, and compare how they end.
	go run ./test/harness/prepare
	$(go_test) -v -parallel=8 -run TestSimulationAgrees ./test/suites/scenarios -replays=$(REPLAYS)

.PHONY: fuzz
fuzz: ## Run each fuzz target for FUZZTIME. make unit runs only their seeds.
	@grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' internal | grep -E '$(RUN)' | while IFS=: read -r file target; do \
		go test "./$${file%/*}" -run '^$$' -fuzz "^$${target#func }$$" -fuzztime=$(FUZZTIME) -fuzzminimizetime=1s $(TESTFLAGS) || exit 1; done

.PHONY: matrix
matrix: ## Play every cell of the tables of which make suites plays a slice.
	go run ./test/harness/prepare
	go test $(tags) -count=1 -parallel=32 -timeout=90m -run 'TestMatrix/$(RUN)' ./test/suites/faults -cells=0 $(TESTFLAGS)
	$(go_test) -skip TestMatrix -p=3 $(SUITES)

.PHONY: test-upgrade
test-upgrade: ## Upgrade from each earlier version in the middle of its remedies. Needs the git history.
	go run ./test/harness/prepare
	$(go_test) $(tags),upgrade ./test/suites/upgrade
	$(go_test) $(tags),upgrade -run TestOutageBeside ./test/suites/outage

.PHONY: e2e
e2e: seed ## Run the scenarios against the image and the chart, on a real kubelet (as root) or on E2E_KUBECONFIG.
	$(MAKE) image IMG=guardian.invalid/rollout-guardian:e2e
	go run ./test/harness/prepare -images
	@echo 'Running the scenarios. They take several minutes.'
	$(go_test) -parallel=16 $(tags),e2e $(if $(E2E_KUBECONFIG),,-exec "'$(CURDIR)/test/harness/cluster/isolate.sh'") ./test/suites/scenarios $(TESTARGS)

.PHONY: reports
reports: ## Play every rebuilt public report on a real kubelet (as root). make e2e plays three.
	$(MAKE) e2e K8S_VERSION=$(or $(K8S_VERSION),1.37.2) RUN=TestPublicReports TESTFLAGS='$(TESTFLAGS)' TESTARGS=-reports=$(REPORTS)

.PHONY: e2e-release
e2e-release: ## Try what make dist makes as a new user would, on a real kubelet (as root), and test the alerts.
	$(MAKE) dist PLATFORMS=linux/$(ARCH) REPOSITORY=guardian.invalid/rollout-guardian
	go run ./test/harness/prepare -images
	$(go_test) $(tags),e2e -exec "'$(CURDIR)/test/harness/cluster/isolate.sh'" ./test/suites/release

.PHONY: bench
bench: ## Measure the guardian beside a baseline, on a real control plane.
	go run ./test/harness/prepare
	go test $(tags) -run '^$$' -bench '$(RUN)' -benchtime=1x -timeout=90m ./test/bench $(TESTFLAGS)

.PHONY: bench-release
bench-release: ## Measure the time from a bad release to restored service, on a real kubelet (as root).
	$(MAKE) e2e RUN=NoTest TESTFLAGS='-bench=BadRelease -benchtime=1x $(TESTFLAGS)'

.PHONY: generate
generate: ## Regenerate the deep copies, the CRDs, the roles, the chart's copies and schema, the version and the reference.
	$(call tool,controller-gen) object crd rbac:roleName=rollout-guardian paths=./api/... paths=./controllers/... \
		output:crd:artifacts:config=config/crd/bases output:rbac:artifacts:config=$(chart)/generated
	go run ./hack/schema
	go run ./hack/reference >docs/reference/api.md
	sed -i.old -E 's/^(version: | +image: .*:).*/\1$(app_version)/' $(chart)/Chart.yaml config/manager/manager.yaml
	rm $(chart)/Chart.yaml.old config/manager/manager.yaml.old
	cp config/crd/bases/*.yaml $(chart)/generated/
	@# Only the first role: the others are for switches that config/default leaves off.
	awk '/^---/ && ++documents > 1 {exit} {print}' $(chart)/generated/role.yaml >config/rbac/role.yaml

.PHONY: lint
lint: ## Run go vet and golangci-lint, and check that generated files and go.mod are current.
	go vet -tags=e2e,chaos,upgrade ./...
	$(call tool,golangci-lint) run --build-tags=e2e,chaos,upgrade ./...
	@# A build tag leaves some files out, so their packages are checked without it, too.
	go vet $(untagged)
	$(call tool,golangci-lint) run $(untagged)
	linter=$(call tool,golangci-lint) && for dir in image flux-apply argo-sync; do (cd hack/tools/$$dir && go vet . && "$$linter" run .) || exit 1; done
	go mod tidy -diff
	@before=$$(mktemp -d) && trap 'rm -rf "$$before"' EXIT && cp -R $(generated) "$$before" && $(MAKE) generate && \
		for dir in $(generated); do diff -ru "$$before/$$dir" $$dir || \
			{ echo 'Generated files were out of date and have been rewritten. Commit them.'; exit 1; }; done
