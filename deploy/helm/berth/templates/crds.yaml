{{- /*
Deleting a CRD deletes its objects and every workload that they own, and these three may be someone else's.
Helm 4 applies a chart's crds/ folder over whatever exists, so they are hooks instead: rendered only where the
cluster is seen to lack them, and no part of the release, so that no upgrade, rollback or uninstall touches them.
`helm template` sees no cluster, and so gives none.
*/ -}}
{{- if and .Values.crds.create (lookup "v1" "Namespace" "" "kube-system") }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if not (lookup $crd.apiVersion $crd.kind "" $crd.metadata.name) }}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/resource-policy" "keep" }}
---
{{ merge $crd (dict "metadata" (dict "annotations" $hook)) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
