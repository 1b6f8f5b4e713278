{{- if .Values.operator.enabled }}
{{- $settings := .Values.settings }}
{{ include "berth.serviceAccount" (list . "operator") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-operator") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete]}
  # To hand a surge's pod to a ReplicaSet that lacks one, also where owner references are checked or migration is off.
  - {apiGroups: [apps], resources: [replicasets], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets/finalizers], verbs: [update]}
  # Also to remove what a feature left before it was switched off. node-policy.yaml then allows nothing else.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # To hear of a CRD that is installed later.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  {{- if $settings.unitedDeployment.enabled }}
  - {apiGroups: [apps.kruise.io], resources: [uniteddeployments], verbs: [get, list, watch]}
  - {apiGroups: [apps.kruise.io], resources: [uniteddeployments/status], verbs: [patch]}
  - {apiGroups: [apps.kruise.io], resources: [uniteddeployments/finalizers], verbs: [update]}
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [apps.kruise.io], resources: [clonesets, statefulsets], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  {{- end }}
  {{- if include "berth.spreads" . }}
  - {apiGroups: [apps.kruise.io], resources: [workloadspreads], verbs: [list, watch]}
  - {apiGroups: [apps.kruise.io], resources: [workloadspreads/status], verbs: [patch]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  {{- end }}
  {{- if include "berth.marksNodes" . }}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups], verbs: [get]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [topology.node.k8s.io], resources: [noderesourcetopologies], verbs: [get, list, watch]}
  {{- end }}
  {{- if $settings.migration.enabled }}
  - {apiGroups: [scheduling.koordinator.sh], resources: [podmigrationjobs], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [scheduling.koordinator.sh], resources: [podmigrationjobs/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get, list, watch]}
  # Placeholders, and the replacements of surges. surge-policies.yaml fences it.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get]}
  # To foresee where a pod can go.
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  # Defragmentation, rebalancing and consolidation.
  - {apiGroups: [scheduling.koordinator.sh], resources: [podmigrationjobs], verbs: [create]}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [list, watch]}
  {{- range .Values.operator.scalableResources }}
  - {apiGroups: [{{ .apiGroup | quote }}], resources: [{{ .resource }}/scale], verbs: [get]}
  {{- end }}
  {{- end }}
---
{{ include "berth.binding" (list . "operator" "berth-operator" "ClusterRole" "berth-operator") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "berth.metadata" (list . "operator" "berth-operator") | nindent 2 }}
rules:
  # RBAC cannot limit `create` by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ ($settings.leaderElection | default dict).leaseName | default "berth-operator" | quote }}]
    verbs: [get, update]
  {{- if include "berth.marksNodes" . }}
  # Nomination pods, which live in this namespace alone.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  {{- end }}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [berth-migration, berth-defrag, berth-preemption, berth-rebalance], verbs: [get, patch]}
---
{{ include "berth.binding" (list . "operator" "berth-operator" "Role" "berth-operator") }}
{{- end }}
