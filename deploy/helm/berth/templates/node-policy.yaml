{{- if and .Values.operator.enabled (not (include "berth.marksNodes" .)) }}
{{- /* RBAC cannot say which changes a patch may make. With no feature that marks nodes, the operator only clears up. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-operator-clears-nodes") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == {{ printf "system:serviceaccount:%s:berth-operator" .Release.Namespace | squote }}
  variables:
    - {name: before, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: after, expression: "object.metadata.?annotations.orValue({})"}
    - {name: oldTaints, expression: "oldObject.spec.?taints.orValue([])"}
    - {name: taints, expression: "object.spec.?taints.orValue([])"}
    - name: ownAnnotations
      expression: >-
        ['berth.dev/move-marks', 'berth.dev/consolidated'] + variables.before[?'berth.dev/move-marks'].orValue('').split(',')
  validations:
    - expression: >-
        variables.taints.all(t, t in variables.oldTaints)
        && variables.oldTaints.all(t, t in variables.taints || t.key.startsWith('berth.dev/'))
        && variables.after.all(key, key in variables.before && variables.before[key] == variables.after[key])
        && variables.before.all(key, key in variables.after || key in variables.ownAnnotations)
        && (object.spec.?unschedulable.orValue(false) == oldObject.spec.?unschedulable.orValue(false)
        || (!object.spec.?unschedulable.orValue(false) && 'berth.dev/consolidated' in variables.before))
        && object.metadata.?labels == oldObject.metadata.?labels
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
        && object.spec.?providerID == oldObject.spec.?providerID
        && object.spec.?podCIDRs == oldObject.spec.?podCIDRs
      message: with migration and preemption off, Berth only removes its own taints, marks and cordons from a node
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-operator-clears-nodes") | nindent 2 }}
spec:
  policyName: berth-operator-clears-nodes
  validationActions: [Deny]
{{- end }}
