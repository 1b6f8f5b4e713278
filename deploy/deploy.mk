IMAGE ?= berth
TAG ?= $(shell sed -n 's/^appVersion: //p' deploy/helm/berth/Chart.yaml)
# Empty for this machine's processor alone.
PLATFORMS ?= linux/amd64,linux/arm64
# Where the packaged chart's alerts find docs/troubleshooting.md.
RUNBOOK_URL ?=
DIST ?= dist
KIND_CLUSTER ?= berth
KIND_VARIANT ?= second-scheduler
KIND_NODE ?= kindest/node:v1.34.0

.PHONY: dist image push kind-up kind-test kind-down manifests test-containers

need = $(foreach tool,$(1),command -v $(tool) >/dev/null || { echo "make $@ needs $(tool) on the PATH" >&2; exit 1; };)

# The wheel, the packaged chart and the install manifest. The last two name IMAGE.
dist: install
	rm -f '$(DIST)'/berth-*
	$(BIN)/uv build --quiet --wheel --python $(BIN)/python --out-dir '$(DIST)'
	$(BIN)/python -m deploy.generate.dist '$(DIST)' '$(IMAGE)' '$(RUNBOOK_URL)'

image:
	@$(call need,docker)
	docker build $(PLATFORMS:%=--platform %) --tag '$(IMAGE):$(TAG)' .

push:
	@case '$(IMAGE)' in */*) ;; *) echo "name your registry: make image push IMAGE=registry.example.com/berth" >&2; exit 1;; esac
	@$(call need,docker)
	docker push '$(IMAGE):$(TAG)'

kind-up:
	@$(call need,docker kind kubectl helm)
	$(MAKE) image PLATFORMS=
	deploy/kind/up.sh '$(KIND_CLUSTER)' '$(KIND_VARIANT)' '$(KIND_NODE)' '$(IMAGE)' '$(TAG)'

kind-test: install
	@$(call need,kubectl)
	deploy/kind/test.sh 'kind-$(KIND_CLUSTER)' $(BIN)/berth

kind-down:
	@$(call need,kind)
	kind delete cluster --name '$(KIND_CLUSTER)'

# The image and the chart on real kubelets and containerd. Needs root, on Debian; installs what it lacks.
test-containers: install
	$(BIN)/pytest tests/containers --timeout 1800 --verbose --durations 10 --junitxml build/containers.xml

# The chart's version, the values schema, the dashboard, the kustomization and kind's scheduler configuration.
manifests: install
	$(BIN)/python -m deploy.generate

generate: manifests
