export CGO_ENABLED := 0

LAB := bin/kedge-lab
TERRAFORM ?= bin/terraform-tools
LINT := bin/golangci-lint
LINT_VERSION := v2.15.0
UNITS = $$(go list ./... | grep -v '^kedge/e2e$$')
# The lab's state is no input that the test cache knows of.
LAB_TESTS := go test ./e2e -count=1 -v -timeout 90m

.PHONY: build install-provider lab demo test unit e2e hosts day2 recovery addons rehearsal terraform crash matrix vm bench lint

build:
	go build -o bin/ ./cmd/...

# Both tools look in this folder, unless their CLI configuration has a provider_installation block.
PLUGINS ?= $(HOME)/.terraform.d/plugins
PROVIDER_VERSION ?= 0.1.0
install-provider:
	go build -ldflags=-s -o "$(PLUGINS)/kedge.local/kedge/kedge/$(PROVIDER_VERSION)/$$(go env GOOS)_$$(go env GOARCH)/terraform-provider-kedge_v$(PROVIDER_VERSION)" ./cmd/terraform-provider-kedge

lab: build
	$(LAB) setup
	$(LAB) build

# Three hosts, a cluster at 1.31.4, and its upgrade to 1.32.3.
demo: lab
	@set -e; $(LAB) up 11 21 22; trap '$(LAB) down' EXIT; trap exit INT TERM; \
	for version in 1.31.4 1.32.3; do \
		$(LAB) file $$version -c 11 -w 21,22 >bin/demo.yaml; \
		$(LAB) run bin/kedge apply --yes -f bin/demo.yaml; \
		$(LAB) exec 11 kubectl --kubeconfig /etc/kubernetes/admin.conf get nodes; \
	done

test: build
	@if $(LAB) check; then \
		$(MAKE) lab && PATH=$$($(LAB) path) $(MAKE) unit && $(LAB_TESTS); \
	else \
		$(MAKE) unit && echo 'The lab tests were left out: they need Linux and root.' && test -z "$$CI"; \
	fi

unit:
	go test $(UNITS)

e2e: lab
	KEDGE_SUITE=e2e $(LAB_TESTS)
	KEDGE_SUITE=hosts $(LAB_TESTS)

hosts day2 recovery addons rehearsal crash matrix: lab
	KEDGE_SUITE=$@ $(LAB_TESTS)

# Under software emulation, and so slow. It needs the programs that docs/lab.md lists.
vm: lab
	KEDGE_SUITE=vm $(LAB) vm $(LAB_TESTS) -timeout 6h

# The tools, and the providers that the tests use beside kedge's, all from conda-forge.
$(TERRAFORM):
	micromamba create --quiet --yes --prefix $(abspath $@) --override-channels --channel conda-forge \
		terraform=1.15 opentofu=1.11 terraform-provider-kubernetes=3 terraform-provider-helm=3
	cp -al $@/plugins/registry.terraform.io $@/plugins/registry.opentofu.org

terraform: lab $(TERRAFORM)
	$(MAKE) install-provider PLUGINS=$(TERRAFORM)/plugins
	KEDGE_SUITE=$@ KEDGE_TERRAFORM=$(abspath $(TERRAFORM)) $(LAB_TESTS)

bench: lab
	$(LAB_TESTS) -run '^$$' -bench . -benchtime 1x
	go test ./playbooks -run '^$$' -bench .

lint: $(LINT)
	$(LINT) run
	go vet ./...

$(LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

.PHONY: dist vulncheck

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST_FLAGS ?= -trimpath -ldflags=-s
dist:
	DIST_FLAGS='$(DIST_FLAGS)' packaging/dist.sh $(PLATFORMS)

VULNDB ?= https://vuln.go.dev
vulncheck:
	go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 -db $(VULNDB) ./cmd/...
