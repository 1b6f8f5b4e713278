{{- $hosts := dict "operator" (ternary "operator" "" .Values.operator.enabled) "extender" (include "berth.extenderHost" .) "agent" (ternary "agent" "" .Values.agent.enabled) }}
{{- $ports := dict "operator" 8080 "extender" 8081 "agent" 8082 }}
{{- range $role, $host := $hosts }}
{{- if $host }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" (list $ $role (print "berth-" $role)) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "berth.selector" (list $ $host) | nindent 4 }}
  ports:
    # By number: older versions of Kubernetes do not look for a port's name in a sidecar.
    - {name: metrics, port: {{ get $ports $role }}, targetPort: {{ get $ports $role }}}
{{- end }}
{{- end }}
{{- $labels := include "berth.labels" (list . "monitoring") | fromYaml }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: berth
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge dict (.labels | default dict) $labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
  endpoints:
    - {port: metrics, path: /metrics, interval: {{ .interval | quote }}}
{{- end }}
{{- end }}
{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: berth
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge dict (.labels | default dict) $labels | toYaml | nindent 4 }}
spec:
  groups:
    {{- range ($.Files.Get "files/alerts.yaml" | fromYaml).groups }}
    {{- $role := trimPrefix "berth-" .name }}
    {{- if or (not (hasKey $hosts $role)) (get $hosts $role) }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth-dashboard
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge dict (.labels | default dict) $labels | toYaml | nindent 4 }}
data:
  berth.json: |
    {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
