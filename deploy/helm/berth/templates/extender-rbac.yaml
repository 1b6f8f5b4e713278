{{- with include "berth.extenderHost" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "berth.clusterMetadata" (list $ "extender" "berth-extender") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes, namespaces], verbs: [list, watch]}
  - {apiGroups: [topology.node.k8s.io], resources: [noderesourcetopologies], verbs: [list, watch]}
---
{{ include "berth.binding" (list $ . "berth-extender" "ClusterRole" "berth-extender") }}
{{- end }}
