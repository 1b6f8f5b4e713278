name: ci

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/berth
          key: programs-${{ runner.arch }}-${{ hashFiles('sandbox/berth_sandbox/binaries.py') }}
      - name: Let the tests run kubelets in user namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install promtool
        run: sudo apt-get update && sudo apt-get install --yes prometheus
      - run: make test-all

  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        variant: [second-scheduler, default-scheduler]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
      - uses: helm/kind-action@v1
        with:
          version: v0.30.0
          kubectl_version: v1.34.3
          install_only: true
      - run: make kind-up KIND_VARIANT=${{ matrix.variant }}
      - run: make kind-test
      - if: failure()
        run: |
          kubectl get pods --all-namespaces --output wide
          kubectl logs --namespace berth-system --selector app.kubernetes.io/name=berth --all-containers --prefix --tail 100
      - if: always()
        run: make kind-down
