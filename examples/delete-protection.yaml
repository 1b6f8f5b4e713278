# Protects labelled UnitedDeployments from deletion
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: uniteddeployment-delete-protection
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps.kruise.io], apiVersions: ["*"], operations: [DELETE], resources: [uniteddeployments]}
  variables:
    - name: mode
      expression: oldObject.metadata.?labels[?'policy.kruise.io/delete-protection'].orValue('')
  validations:
    - expression: variables.mode != 'Always' && (variables.mode != 'Cascading' || oldObject.spec.replicas == 0)
      message: remove the label policy.kruise.io/delete-protection first
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: uniteddeployment-delete-protection
spec:
  policyName: uniteddeployment-delete-protection
  validationActions: [Deny]
