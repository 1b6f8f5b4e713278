{{- if and .Values.operator.enabled .Values.settings.migration.enabled }}
{{- /* The operator removes the pod with its own rights, so the job's author must be able to do so too. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-operator-job-author") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [scheduling.koordinator.sh]
        apiVersions: ["*"]
        resources: [podmigrationjobs, podmigrationjobs/status]
        operations: [CREATE, UPDATE]
  matchConditions:
    # The garbage collector may still change owners and finalizers.
    - name: steers-the-job
      expression: >-
        oldObject == null || object.?spec != oldObject.?spec || object.?status != oldObject.?status
        || object.metadata.?labels != oldObject.metadata.?labels
        || object.metadata.?annotations != oldObject.metadata.?annotations
  variables:
    - name: space
      expression: object.?spec.?podRef.?namespace.orValue('')
    - name: pod
      expression: >-
        authorizer.group('').resource('pods').namespace(variables.space).name(object.?spec.?podRef.?name.orValue(''))
    - name: deletes
      expression: >-
        object.metadata.?labels[?'koordinator.sh/evict-policy'].orValue('') == 'Delete'
        || object.metadata.?annotations[?'berth.dev/allow'].orValue('').matches('(?i)disableEviction')
  validations:
    - expression: variables.pod.subresource('eviction').check('create').allowed()
      messageExpression: >-
        'a PodMigrationJob evicts its pod, so you need the right to create pods/eviction in the namespace '
        + variables.space
      reason: Forbidden
    - expression: >-
        oldObject == null || authorizer.group('').resource('pods').subresource('eviction')
        .namespace(oldObject.?spec.?podRef.?namespace.orValue('')).name(oldObject.?spec.?podRef.?name.orValue(''))
        .check('create').allowed()
      message: this PodMigrationJob is for a pod that you may not evict
      reason: Forbidden
    - expression: "!variables.deletes || variables.pod.check('delete').allowed()"
      messageExpression: >-
        'this PodMigrationJob deletes its pod, so you need the right to delete pods in the namespace ' + variables.space
      reason: Forbidden
    - expression: >-
        !object.metadata.?annotations[?'berth.dev/defrag-plan'].hasValue()
        || authorizer.group('').resource('nodes').check('patch').allowed()
      message: a defragmentation plan taints a node, so you need the right to patch nodes
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-operator-job-author") | nindent 2 }}
spec:
  policyName: berth-operator-job-author
  validationActions: [Deny]
{{- end }}
