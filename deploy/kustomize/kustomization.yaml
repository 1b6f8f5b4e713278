# Apply `crds` first. They are not listed here, so that `kubectl delete -k` cannot delete them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - berth.yaml
  # - hold-policy.yaml  # with migration.onDrain.enabled
# Name your own image, and your cluster's version of kube-scheduler, here or in an overlay:
# images:
#   - {name: berth, newName: registry.example.com/berth}
#   - {name: registry.k8s.io/kube-scheduler, newTag: v1.34.3}
