apiVersion: v2
name: berth
description: Spread, migrate and NUMA-align pods on the stock kube-scheduler
type: application
# `make generate` copies both from pyproject.toml.
version: 0.2.0
appVersion: 0.2.0
# Sidecar containers, ValidatingAdmissionPolicy, and a node's name in its pods' tokens.
kubeVersion: ">=1.30.0-0"
keywords: [scheduling, numa, migration]
