{{- $onDrain := .Values.settings.migration.onDrain | default dict }}
{{- /* The default is that of the setting: a test keeps the two equal. */}}
{{- $accounts := list "system:serviceaccount:kube-system:karpenter" "system:serviceaccount:karpenter:karpenter" "system:serviceaccount:kube-system:cluster-autoscaler" "system:serviceaccount:kube-system:cluster-autoscaler-aws-cluster-autoscaler" }}
{{- if kindIs "slice" $onDrain.autoscalerAccounts }}{{ $accounts = $onDrain.autoscalerAccounts }}{{ end }}
{{- if and .Values.operator.enabled .Values.settings.migration.enabled $onDrain.enabled $accounts }}
{{- /* With pods as its parameters, the policy passes a pod that is gone, whose 404 cluster-autoscaler waits for. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-operator-holds-evictions") | nindent 2 }}
spec:
  failurePolicy: Ignore  # an error must not keep a node
  paramKind: {apiVersion: v1, kind: Pod}
  matchConstraints:
    namespaceSelector:
      matchLabels: {berth.dev/move-on-drain: enabled}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
  matchConditions:
    - name: of-this-pod-by-an-autoscaler
      expression: >-
        params.metadata.name == request.name
        && request.userInfo.username in {{ toJson $accounts }}
        && request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:berth-operator'
  validations:
    - expression: >-
        has(params.metadata.deletionTimestamp)
        || !params.status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
      message: Berth starts this pod's replacement first. If this lasts, run `berth doctor`
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-operator-holds-evictions") | nindent 2 }}
spec:
  policyName: berth-operator-holds-evictions
  validationActions: [Deny]
  paramRef:
    parameterNotFoundAction: Allow
    selector:  # each such pod in the namespace of the eviction
      matchExpressions:
        - {key: pod-template-hash, operator: Exists}
        - {key: app.kubernetes.io/part-of, operator: NotIn, values: [berth]}
        - {key: berth.dev/eviction, operator: NotIn, values: [allowed]}
{{- end }}
