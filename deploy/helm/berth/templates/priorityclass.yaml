{{- if .Values.priorityClass.create }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "berth.clusterMetadata" (list . "priority" .Values.priorityClass.name) | nindent 2 }}
value: {{ int .Values.priorityClass.value }}
description: Berth's own pods, which the workloads that they place must not preempt.
---
{{- /* Any pod may name any class, and one of this class could preempt nearly every other. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "berth.clusterMetadata" (list . "priority" "berth-priority-class") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ .Release.Namespace | quote }}]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
      - {apiGroups: [scheduling.k8s.io], apiVersions: ["*"], resources: [podgroups], operations: [CREATE]}
  validations:
    - expression: object.spec.?priorityClassName.orValue('') != '{{ .Values.priorityClass.name }}'
      message: the PriorityClass {{ .Values.priorityClass.name }} is for Berth's own pods, so use another
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "berth.clusterMetadata" (list . "priority" "berth-priority-class") | nindent 2 }}
spec:
  policyName: berth-priority-class
  validationActions: [Deny]
{{- end }}
