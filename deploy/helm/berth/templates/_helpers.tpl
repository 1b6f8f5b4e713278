{{/* Names do not carry the release's: a cluster has room for one Berth, and Helm then refuses a second. */}}

{{/* Takes (list $ COMPONENT). */}}
{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "berth.ownLabels" -}}
{{- $ := index . 0 -}}
{{ include "berth.selector" . }}
app.kubernetes.io/instance: {{ $.Release.Name | quote }}
app.kubernetes.io/part-of: berth
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
{{- end }}

{{/* The chart's own labels win over commonLabels, because selectors rest on them. */}}
{{- define "berth.labels" -}}
{{- $own := include "berth.ownLabels" . -}}
{{ $own }}
{{- range $key, $value := (index . 0).Values.commonLabels }}
{{- if not (hasKey (fromYaml $own) $key) }}
{{ $key | quote }}: {{ $value | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT NAME). */}}
{{- define "berth.clusterMetadata" -}}
name: {{ index . 2 | quote }}
labels:
  {{- include "berth.labels" . | nindent 2 }}
{{- end }}

{{- define "berth.metadata" -}}
namespace: {{ (index . 0).Release.Namespace | quote }}
{{ include "berth.clusterMetadata" . }}
{{- end }}

{{/* An image's name. Takes (list $ REGISTRY NAME). global.imageRegistry replaces REGISTRY, and any host in NAME. */}}
{{- define "berth.imageName" -}}
{{- with ((index . 0).Values.global | default dict).imageRegistry -}}
{{ trimSuffix "/" . }}/{{ regexReplaceAll "^([^/]*[.:][^/]*|localhost)/" (index $ 2) "" }}
{{- else -}}
{{ list (trimSuffix "/" (index . 1)) (index . 2) | compact | join "/" }}
{{- end -}}
{{- end }}

{{/* Takes (list $ IMAGE DEFAULT_TAG). */}}
{{- define "berth.image" -}}
{{- $image := index . 1 -}}
{{- $name := include "berth.imageName" (list (index . 0) $image.registry $image.repository) -}}
{{- if $image.digest -}}
image: {{ printf "%s@%s" $name $image.digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" $name (default (index . 2) $image.tag) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{/* Takes (list $ COMPONENT PART_VALUES CHECKSUMMED_TEXT). */}}
{{- define "berth.podMetadata" -}}
{{- $part := index . 2 -}}
labels:
  {{- merge (include "berth.ownLabels" . | fromYaml) ($part.podLabels | default dict) ((index . 0).Values.commonLabels | default dict) | toYaml | nindent 2 }}
annotations:
  {{- merge (dict "berth.dev/settings-checksum" (index . 3 | sha256sum)) ($part.podAnnotations | default dict) | toYaml | nindent 2 }}
{{- end }}

{{/* Takes (list $ COMPONENT PART_VALUES). */}}
{{- define "berth.podSpec" -}}
{{- $ := index . 0 -}}
serviceAccountName: berth-{{ index . 1 }}
# Otherwise every Service named berth-* would add BERTH_* variables.
enableServiceLinks: false
{{- with $.Values.priorityClass.name }}
priorityClassName: {{ . | quote }}
{{- end }}
{{- with $.Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- $part := index . 2 }}
{{- range $key, $value := set (pick $part "nodeSelector" "tolerations" "affinity") "securityContext" $part.podSecurityContext }}
{{- if $value }}
{{ $key }}:
  {{- toYaml $value | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{/*
berth.podSpec for replicas, which prefer to differ in node and zone. Only the pods of one revision count, since
the others are about to go. Zones are no spread constraint, because a node without that label would then be left
out of the one by hostname too. A podAntiAffinity or constraints in the values take the place of these.
*/}}
{{- define "berth.replicaSpec" -}}
{{- $ := index . 0 -}}
{{- $peers := dict "labelSelector" (dict "matchLabels" (include "berth.selector" . | fromYaml)) -}}
{{- $revision := dict "matchLabelKeys" (list "pod-template-hash") -}}
{{- $zone := merge (dict "topologyKey" "topology.kubernetes.io/zone") $peers -}}
{{- if semverCompare ">=1.31.0-0" $.Capabilities.KubeVersion.Version }}{{ $zone = merge $zone $revision }}{{ end -}}
{{- $apart := dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 100 "podAffinityTerm" $zone)) -}}
{{- $affinity := deepCopy ((index . 2).affinity | default dict) -}}
{{- if not (hasKey $affinity "podAntiAffinity") }}{{ $_ := set $affinity "podAntiAffinity" $apart }}{{ end -}}
{{ include "berth.podSpec" (list $ (index . 1) (set (deepCopy (index . 2)) "affinity" $affinity)) }}
topologySpreadConstraints:
  {{- range (index . 2).topologySpreadConstraints }}
  {{- list (ternary . (merge (deepCopy .) $peers) (hasKey . "labelSelector")) | toYaml | nindent 2 }}
  {{- else }}
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    {{- merge $peers $revision | toYaml | nindent 4 }}
  {{- end }}
{{- end }}

{{/* "true" if the values ask for OpenShift's rules, or leave it open and the cluster serves their API. */}}
{{- define "berth.openShift" -}}
{{- $asked := .Values.openShift | toString -}}
{{- if or (eq $asked "true") (and (ne $asked "false") (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}true{{ end -}}
{{- end }}

{{/* A container's. Takes (list $ PART_VALUES UID). Each field of the part's own takes the place of the chart's. */}}
{{- define "berth.containerSecurityContext" -}}
{{- $part := index . 1 -}}
{{- $root := eq (index . 2) 0 -}}
{{- $context := dict "runAsUser" (index . 2) "runAsGroup" 65532 "runAsNonRoot" (not $root) "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- if include "berth.openShift" (index . 0) -}}
{{- /* OpenShift assigns the ids. Its SELinux policy lets only this type reach the kubelet's socket. */ -}}
{{- $context = ternary (merge (dict "seLinuxOptions" (dict "type" "spc_t")) $context) (omit $context "runAsUser" "runAsGroup") $root -}}
{{- end -}}
{{- /* A container's fields would hide the pod's. */ -}}
{{- range $key, $_ := $part.podSecurityContext }}{{ $context = omit $context $key }}{{ end -}}
{{- $context = merge $context (dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL"))) -}}
{{- range $key, $value := $part.securityContext -}}
{{- $context = ternary (omit $context $key) (set $context $key $value) (kindIs "invalid" $value) -}}
{{- end -}}
securityContext:
  {{- toYaml $context | nindent 2 }}
{{- end }}

{{/* Listing a large cluster takes minutes, during which /healthz answers and /readyz does not. */}}
{{- define "berth.probes" -}}
startupProbe:
  httpGet: {path: {{ . }}, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 300
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{- define "berth.mounts" -}}
- {name: settings, mountPath: /etc/berth, readOnly: true}
- {name: tmp, mountPath: /tmp}
{{- end }}

{{- define "berth.volumes" -}}
- name: settings
  configMap: {name: berth-settings}
- name: tmp
  emptyDir: {sizeLimit: 16Mi}
{{- end }}

{{/* Takes (list $ COMPONENT PART_VALUES). */}}
{{- define "berth.disruptionBudget" -}}
{{- $budget := (index . 2).podDisruptionBudget -}}
{{- if $budget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "berth.metadata" (list (index . 0) (index . 1) (print "berth-" (index . 1))) | nindent 2 }}
spec:
  maxUnavailable: {{ $budget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "berth.serviceAccount" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" (append . (print "berth-" (index . 1))) | nindent 2 }}
  {{- with ((get (index . 0).Values (index . 1)).serviceAccount | default dict).annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* Grants a role to a component's account. Takes (list $ COMPONENT BINDING_NAME ROLE_KIND ROLE_NAME). */}}
{{- define "berth.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 3 }}Binding
metadata:
  {{- include (ternary "berth.metadata" "berth.clusterMetadata" (eq (index . 3) "Role")) . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 3 }}
  name: {{ index . 4 }}
subjects:
  - kind: ServiceAccount
    name: berth-{{ index . 1 }}
    namespace: {{ (index . 0).Release.Namespace | quote }}
{{- end }}

{{/* kube-scheduler's version, unless a tag or a digest names another. */}}
{{- define "berth.clusterVersion" -}}
{{- $version := semver .Capabilities.KubeVersion.Version -}}
{{- printf "v%d.%d.%d" $version.Major $version.Minor $version.Patch -}}
{{- end }}

{{/* The component whose pods hold the extender; empty if none does. */}}
{{- define "berth.extenderHost" -}}
{{- if .Values.scheduler.enabled }}scheduler{{ else if .Values.extender.controlPlaneNodes }}extender{{ end -}}
{{- end }}

{{- define "berth.extenderContainer" -}}
name: extender
{{ include "berth.image" (list . .Values.image .Chart.AppVersion) }}
args: [extender, --config=/etc/berth/extender.yaml, --host=127.0.0.1, --port=8888, --probe-port=8081]
ports:
  - {name: metrics, containerPort: 8081}
{{ include "berth.probes" "/readyz" }}
resources:
  {{- toYaml .Values.extender.resources | nindent 2 }}
{{- $host := ternary .Values.scheduler .Values.extender .Values.scheduler.enabled }}
{{ include "berth.containerSecurityContext" (list . (set (pick $host "podSecurityContext") "securityContext" .Values.extender.securityContext) 65532) }}
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  {{- include "berth.mounts" . | nindent 2 }}
{{- end }}

{{/* As YAML, each role that runs: the component of its pods, and its port for probes and metrics. */}}
{{- define "berth.roles" -}}
{{- if .Values.operator.enabled }}
operator: {host: operator, port: 8080}
{{- end }}
{{- with include "berth.extenderHost" . }}
extender: {host: {{ . }}, port: 8081}
{{- end }}
{{- if .Values.agent.enabled }}
agent: {host: agent, port: 8082}
{{- end }}
{{- end }}

{{/* "true" under `helm install` and `helm upgrade`. `helm template` sees no cluster. */}}
{{- define "berth.seesCluster" -}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}true{{ end -}}
{{- end }}

{{/* Not empty if migration or preemption is on. Both put temporary taints on nodes. */}}
{{- define "berth.marksNodes" -}}
{{- $settings := include "berth.operatorSettings" . | fromYaml }}
{{- if or $settings.migration.enabled (dig "preemption" "enabled" true $settings) }}true{{ end }}
{{- end }}
