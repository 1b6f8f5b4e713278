apiVersion: v1
kind: Namespace
metadata: {name: back}
---
apiVersion: v1
kind: Node
metadata:
  name: back-a
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: back-a, pool: back}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: back}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {berth.dev/simulated-ready-after: "3"}}
    spec:
      nodeSelector: {pool: back}
      tolerations: [{operator: Exists}]
      containers: [{name: app, image: "app:1", resources: {requests: {cpu: "250m"}}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: back}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: back}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}]
  validations:
    - expression: "!('berth.dev/replacement' in oldObject.metadata.labels) || 'berth.dev/replacement' in object.metadata.labels"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: back}
spec: {policyName: back, validationActions: [Deny]}
