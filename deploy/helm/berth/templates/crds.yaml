{{- /*
Deleting a CRD deletes its objects and every workload that they own, and each of these may be someone else's.
Helm 4 applies a chart's crds/ folder over whatever exists, so they are hooks instead: rendered only where the
cluster is seen to lack them, and no part of the release, so that no upgrade, rollback or uninstall touches them.
`helm template` sees no cluster. It renders them only when asked, and not for a part that is left to another project.
*/ -}}
{{- $seesCluster := include "berth.seesCluster" . }}
{{- $settings := .Values.settings }}
{{- $spreads := include "berth.spreads" . }}
{{- $used := dict "noderesourcetopologies" .Values.agent.enabled }}
{{- if .Values.operator.enabled }}
{{- $used = merge $used (dict "uniteddeployments" $settings.unitedDeployment.enabled "podmigrationjobs" $settings.migration.enabled "workloadspreads" $spreads) }}
{{- end }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $marks := dict }}
{{- $plural := $crd.spec.names.plural }}
{{- if $seesCluster }}
{{- /* Where WorkloadSpread is off, OpenKruise may yet want to install its own. */}}
{{- if and $.Values.crds.create (or (ne $plural "workloadspreads") (get $used $plural)) (not (lookup $crd.apiVersion $crd.kind "" $crd.metadata.name)) }}
{{- $marks = dict "helm.sh/hook" "pre-install,pre-upgrade" }}
{{- end }}
{{- else if and $.Values.crds.render (get $used $plural) }}
{{- $marks = dict "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" "kustomize.toolkit.fluxcd.io/prune" "disabled" }}
{{- end }}
{{- if $marks }}
---
{{ merge $crd (dict "metadata" (dict "annotations" (set $marks "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
