{{- $roles := include "berth.roles" . | fromYaml }}
{{- range $role, $served := $roles }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" (list $ $role (print "berth-" $role)) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "berth.selector" (list $ $served.host) | nindent 4 }}
  ports:
    # By number: older versions of Kubernetes do not look for a port's name in a sidecar.
    - {name: metrics, port: {{ $served.port }}, targetPort: {{ $served.port }}}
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
    {{- $page := "docs/troubleshooting.md" }}
    {{- range ($.Files.Get "files/alerts.yaml" | replace $page (.runbookUrl | default $page) | fromYaml).groups }}
    {{- if or (eq .name "berth") (hasKey $roles (trimPrefix "berth-" .name)) }}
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
