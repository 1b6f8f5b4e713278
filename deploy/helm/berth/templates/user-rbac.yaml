{{- /*
A UnitedDeployment or a WorkloadSpread can do no more than the workloads that `edit` already allows in its namespace.
PodMigrationJob is left out: it is cluster-scoped, so whoever may delete one can stop anyone's move.
*/ -}}
{{- if and .Values.operator.enabled .Values.settings.unitedDeployment.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-view") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [apps.kruise.io]
    resources: [uniteddeployments, uniteddeployments/scale, uniteddeployments/status]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-edit") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [apps.kruise.io]
    resources: [uniteddeployments]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [apps.kruise.io]
    resources: [uniteddeployments/scale]
    verbs: [update, patch]
{{- end }}
{{- if include "berth.spreads" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-view-spreads") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [apps.kruise.io], resources: [workloadspreads, workloadspreads/status], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-edit-spreads") | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [apps.kruise.io], resources: [workloadspreads], verbs: [create, update, patch, delete, deletecollection]}
{{- end }}
