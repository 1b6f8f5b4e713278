{{- if .Values.scheduler.enabled }}
{{ include "berth.serviceAccount" (list . "scheduler") }}
---
{{- /* The cluster's own roles, which follow what its version of kube-scheduler needs. */}}
{{ include "berth.binding" (list . "scheduler" "berth-scheduler" "ClusterRole" "system:kube-scheduler") }}
---
{{ include "berth.binding" (list . "scheduler" "berth-volume-scheduler" "ClusterRole" "system:volume-scheduler") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "berth.metadata" (list . "scheduler" "berth-scheduler") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "berth.schedulerLease" . }}]
    verbs: [get, update]
---
{{ include "berth.binding" (list . "scheduler" "berth-scheduler" "Role" "berth-scheduler") }}
{{- end }}
