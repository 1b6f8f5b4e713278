{{/* Each role gets only the settings that it reads, so that a new migration limit restarts no agent. */}}

{{- define "berth.operatorSettings" -}}
{{- $settings := omit (deepCopy .Values.settings) "extender" "agent" -}}
{{- if not (include "berth.extenderHost" .) -}}
{{- /* Both need a scheduler that calls the extender. A user who runs their own sets them to true, which wins. */ -}}
{{- $settings = merge $settings (dict "migration" (dict "reservation" (dict "enabled" false)) "preemption" (dict "enabled" false)) -}}
{{- end -}}
{{- $secrets := list -}}
{{- range .Values.imagePullSecrets }}{{ $secrets = append $secrets .name }}{{ end -}}
{{- if $secrets -}}
{{- $settings = merge $settings (dict "migration" (dict "reservation" (dict "imagePullSecrets" $secrets))) -}}
{{- end -}}
{{- if and (include "berth.openShift" .) (not (dig "migration" "reservation" "securityContext" nil $settings)) -}}
{{- $anyUser := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- $settings = merge $settings (dict "migration" (dict "reservation" (dict "securityContext" $anyUser))) -}}
{{- end -}}
{{- if (.Values.global | default dict).imageRegistry -}}
{{- /* The default is that of the setting: a test keeps the two equal. */ -}}
{{- $pause := include "berth.imageName" (list . "" (dig "migration" "reservation" "image" "registry.k8s.io/pause:3.10" $settings)) -}}
{{- $settings = mergeOverwrite $settings (dict "migration" (dict "reservation" (dict "image" $pause))) -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end }}

{{- define "berth.extenderSettings" -}}
{{- $settings := pick (deepCopy .Values.settings) "logLevel" "logFormat" "schedulerName" "preemption" "extender" -}}
{{- merge $settings (dict "extender" (dict "probeHost" .Values.listenAddress)) | toYaml -}}
{{- end }}

{{- define "berth.agentSettings" -}}
{{- pick .Values.settings "logLevel" "logFormat" "agent" | toYaml -}}
{{- end }}

{{- define "berth.schedulerLease" -}}
berth-scheduler{{ if ne .Values.settings.schedulerName "berth" }}-{{ .Values.settings.schedulerName }}{{ end }}
{{- end }}

{{/* What `berth scheduler-config` prints: a test keeps the two equal. */}}
{{- define "berth.schedulerConfig" -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
{{- with .Values.scheduler.percentageOfNodesToScore }}
percentageOfNodesToScore: {{ int . }}
{{- end }}
profiles:
  - schedulerName: {{ .Values.settings.schedulerName | quote }}
extenders:
  - urlPrefix: http://127.0.0.1:8888
    filterVerb: {{ ternary "filter" "shortlist" (eq (toString .Values.scheduler.shortlist) "false") }}
    prioritizeVerb: prioritize
    bindVerb: bind
    preemptVerb: preempt
    weight: 2
    nodeCacheCapable: true
    ignorable: false
    httpTimeout: 10s
leaderElection:
  leaderElect: true
  resourceName: {{ include "berth.schedulerLease" . }}
  resourceNamespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* "true" unless the operator's election is switched off. */}}
{{- define "berth.elects" -}}
{{- if ne (toString (.Values.settings.leaderElection | default dict).enabled) "false" }}true{{ end -}}
{{- end }}
