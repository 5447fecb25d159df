# Packages, the image and their tests. The Makefile at the top includes this file.

PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
ARCHES ?= $(shell command -v go >/dev/null && go env GOHOSTARCH)
IMAGE ?= outrigger:$(VERSION)
BUILDER ?= $(if $(shell command -v buildah),buildah,docker)
DIST ?= dist
NODE_VERSIONS ?= 26

# Holds OS_ARCH/outrigger, and is also the image's build context.
RELEASE := .cache/release
DEPLOY_PACKAGES := kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 docker-compose=5.5.1
DEPLOY_TOOLS := .cache/deploy-tools-$(firstword $(shell echo $(DEPLOY_PACKAGES) | cksum))
HELM_VERSION := 4.2.0
HELM := $(or $(shell command -v helm),$(abspath .cache/helm-$(HELM_VERSION)/bin/helm))
PROMTOOL := .cache/promtool/usr/bin/promtool
SHA256SUM := $(if $(shell command -v sha256sum),sha256sum,shasum -a 256)
TAR_AS_ROOT = $(if $(findstring GNU,$(shell tar --version)),--owner=0 --group=0,--uid 0 --gid 0 --no-mac-metadata)
comma := ,

.PHONY: dist image test-deploy need-micromamba need-buildah

dist: $(PLATFORMS:%=$(RELEASE)/%/outrigger) client $(HELM) ## Pack the binaries, the Node client and the chart in dist/
	mkdir -p '$(DIST)'
	rm -f '$(DIST)'/outrigger[-_]*gz
	for platform in $(PLATFORMS); do \
		tar $(TAR_AS_ROOT) -czf "$(DIST)/outrigger_$(VERSION)_$$platform.tar.gz" -C $(RELEASE)/$$platform outrigger || exit; \
	done
	npm pack ./clients/node --pack-destination '$(DIST)' $(NPM_QUIET)
	'$(HELM)' package deploy/chart --version $(VERSION) --app-version $(VERSION) --destination '$(DIST)'
	cd '$(DIST)' && $(SHA256SUM) outrigger[-_]*gz > SHA256SUMS

# The roots are Mozilla's, from Node.js: the build machine's own store may trust private authorities.
image: $(ARCHES:%=$(RELEASE)/linux_%/outrigger) need-node ## Build the image; ARCHES='amd64 arm64' builds for both
	install -d -m 0755 $(RELEASE)/empty
	node -p 'tls.rootCertificates.join("\n")' > $(RELEASE)/ca-certificates.crt
	$(if $(image-list),buildah manifest rm '$(IMAGE)' 2>/dev/null || buildah rmi '$(IMAGE)' 2>/dev/null || true)
	$(BUILDER) build --file deploy/image/Containerfile --build-arg VERSION=$(VERSION) \
		--platform $(subst $() ,$(comma),$(ARCHES:%=linux/%)) $(if $(image-list),--manifest,--tag) '$(IMAGE)' $(RELEASE)

# buildah keeps several architectures in a manifest list, and adds to one that is already there.
image-list = $(and $(filter buildah,$(BUILDER)),$(word 2,$(ARCHES)))

$(RELEASE)/%/outrigger: need-go
	GOOS=$(word 1,$(subst _, ,$*)) GOARCH=$(word 2,$(subst _, ,$*)) \
		go build -trimpath -ldflags '-s -w -X outrigger/sidecar/internal/cli.version=$(VERSION)' -o $@ ./sidecar/cmd/outrigger

ifdef FULL
test-deploy: export TEST_PLATFORMS = $(PLATFORMS)
NODE_VERSIONS := 22 24 26
endif

test-deploy: export PATH := $(dir $(HELM)):$(abspath $(dir $(PROMTOOL))):$(abspath $(DEPLOY_TOOLS))/bin:$(PATH)
test-deploy: export TEST_NODES = $(NODE_VERSIONS:%=$(abspath .cache)/node-%/bin)
test-deploy: build bin/otlpgen need-buildah $(HELM) $(PROMTOOL) $(DEPLOY_TOOLS) $(NODE_VERSIONS:%=.cache/node-%/bin/node) ## Test chart, image and packages, on Linux as root; FULL=1 covers every platform and Node.js
	node --test --test-concurrency=1 --test-reporter=spec $(or $(TESTS),deploy/test/*.test.mjs)

$(DEPLOY_TOOLS): | need-micromamba
	$(CONDA_CREATE) '$(abspath $@)' $(DEPLOY_PACKAGES)

.cache/node-%/bin/node: | need-micromamba
	$(CONDA_CREATE) '$(abspath $(@D)/..)' nodejs=$*

$(abspath .cache/helm-$(HELM_VERSION)/bin/helm): | need-go
	if command -v micromamba >/dev/null; \
	then $(CONDA_CREATE) '$(abspath $(@D)/..)' kubernetes-helm=$(HELM_VERSION); \
	else GOBIN='$(@D)' go install helm.sh/helm/v4/cmd/helm@v$(HELM_VERSION); fi

# Unpacked and not installed, since Debian's package would start a server.
$(PROMTOOL):
	mkdir -p .cache/promtool
	cd .cache/promtool && apt-get update -qq && apt-get download -qq prometheus && dpkg-deb -x prometheus_*.deb . && rm prometheus_*.deb

need-buildah:
	@command -v buildah >/dev/null && command -v runc >/dev/null || \
		{ apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends buildah runc; }

need-micromamba:
	@command -v micromamba >/dev/null || { echo "micromamba is missing. make test-deploy installs its tools from conda-forge with it." >&2; exit 1; }
