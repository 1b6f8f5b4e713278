{{- if and .Values.operator.enabled .Values.settings.migration.enabled }}
{{- $operator := printf "system:serviceaccount:%s:berth-operator" .Release.Namespace }}
{{- /* RBAC cannot say which pods may be created. A policy cannot read the ReplicaSet, so it checks only the form. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-operator-creates-pods") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == {{ $operator | squote }}
  variables:
    - name: owners
      expression: object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false))
    - name: placeholder
      expression: >-
        request.namespace == {{ .Release.Namespace | squote }}
        && ['berth.dev/placeholder', 'berth.dev/nomination'].exists(key, key in object.metadata.?labels.orValue({}))
    - name: replacement
      expression: >-
        'berth.dev/replacement' in object.metadata.?labels.orValue({})
        && 'berth.dev/replacement' in object.metadata.?annotations.orValue({})
        && object.spec.?schedulingGates.orValue([]).exists(g, g.name == 'berth.dev/replacement')
        && variables.owners.exists(o, o.kind != 'ReplicaSet')
  validations:
    - expression: variables.placeholder || variables.replacement
      message: Berth creates only placeholders and nomination pods in its own namespace, and gated replacements that a workload owns
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-operator-creates-pods") | nindent 2 }}
spec:
  policyName: berth-operator-creates-pods
  validationActions: [Deny]
---
{{- /* The operator deletes a marked pod, or hands it to a ReplicaSet, so only whoever has its rights may set the mark. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-operator-surge-marks") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: is-marked
      expression: "['berth.dev/replacement', 'berth.dev/surge'].exists(key, key in object.metadata.?annotations.orValue({}))"
    - name: by-another
      expression: request.userInfo.username != {{ $operator | squote }}
  validations:
    - expression: >-
        oldObject != null && ['berth.dev/replacement', 'berth.dev/surge'].all(key, !(key in object.metadata.annotations)
        || object.metadata.annotations[key] == oldObject.metadata.?annotations[?key].orValue(''))
        || authorizer.group('scheduling.koordinator.sh').resource('podmigrationjobs').subresource('status').check('patch').allowed()
      message: only Berth's operator sets the annotations berth.dev/replacement and berth.dev/surge
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-operator-surge-marks") | nindent 2 }}
spec:
  policyName: berth-operator-surge-marks
  validationActions: [Deny]
{{- end }}
