{{- if .Values.priorityClass.create }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "berth.clusterMetadata" (list . "priority" .Values.priorityClass.name) | nindent 2 }}
value: {{ int .Values.priorityClass.value }}
description: Berth's own pods, which the workloads that they place must not preempt.
{{- end }}
