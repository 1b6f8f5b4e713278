{{- if include "berth.spreads" . }}
{{- /* The operator patches and moves pods on the author's behalf, so the author must be able to do so too. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-operator-spread-author") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [apps.kruise.io]
        apiVersions: ["*"]
        resources: [workloadspreads]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: sets-the-spec
      expression: has(object.spec) && has(object.spec.targetRef) && (oldObject == null || object.spec != oldObject.spec)
  variables:
    - name: target
      expression: object.spec.targetRef
    - name: workload
      expression: >-
        authorizer.group(variables.target.apiVersion.split('/')[0]).resource(variables.target.kind.lowerAscii() + 's')
        .namespace(request.namespace).name(variables.target.name).check('patch').allowed()
  validations:
    - expression: variables.workload
      messageExpression: >-
        'a WorkloadSpread changes the pods of its target, so you need the right to patch '
        + variables.target.kind + ' ' + variables.target.name
      reason: Forbidden
    # A Job's template cannot be patched, so that right does not yet let anyone choose its images.
    - expression: >-
        variables.target.kind != 'Job'
        || authorizer.group('batch').resource('jobs').namespace(request.namespace).check('create').allowed()
      message: a WorkloadSpread can change the images of a Job's pods, so you need the right to create Jobs
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-operator-spread-author") | nindent 2 }}
spec:
  policyName: berth-operator-spread-author
  validationActions: [Deny]
{{- $version := "" }}
{{- range list "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}
{{- $version = . }}
{{- end }}
{{- end }}
{{- if and $version (ne (toString (.Values.operator.gatePolicy | default dict).enabled) "false") }}
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-operator-spread-gate") | nindent 2 }}
spec:
  failurePolicy: Ignore  # a pod without the gate is not spread, but it runs
  reinvocationPolicy: Never
  paramKind: {apiVersion: apps.kruise.io/v1alpha1, kind: WorkloadSpread}
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: berth.dev/spread, operator: In, values: [enabled]}
        # The operator could not start to release its own pods.
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ .Release.Namespace | quote }}, kube-system]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: has-no-node
      expression: object.spec.?nodeName.orValue('') == ''
    # A Deployment names its ReplicaSets after itself and the hash of their template.
    - name: belongs-to-the-target
      expression: >-
        [params.spec.targetRef].exists(target, object.metadata.?ownerReferences.orValue([]).exists(owner,
        owner.kind == target.kind && owner.name == target.name
        || owner.kind == 'ReplicaSet' && target.kind == 'Deployment'
        && owner.name == target.name + '-' + object.metadata.?labels[?'pod-template-hash'].orValue('')))
  mutations:
    # An ApplyConfiguration fails for a pod that repeats a name in `env`, which the API server allows.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'berth.dev/spread') ? []
          : has(object.spec.schedulingGates)
          ? [JSONPatch{op: 'add', path: '/spec/schedulingGates/-', value: {'name': 'berth.dev/spread'}}]
          : [JSONPatch{op: 'add', path: '/spec/schedulingGates', value: [{'name': 'berth.dev/spread'}]}]
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  {{- include "berth.clusterMetadata" (list . "operator" "berth-operator-spread-gate") | nindent 2 }}
spec:
  policyName: berth-operator-spread-gate
  paramRef: {selector: {}, parameterNotFoundAction: Allow}  # each spread in the pod's namespace
{{- end }}
{{- end }}
