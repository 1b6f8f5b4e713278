{{- /* Ingress only: the addresses of the API server and the kubelets, which Berth calls, differ in every cluster. */ -}}
{{- if (.Values.networkPolicy | default dict).enabled }}
{{- range $role, $served := include "berth.roles" . | fromYaml }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "berth.metadata" (list $ $role (print "berth-" $role)) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "berth.selector" (list $ $served.host) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: {{ $served.port }}, protocol: TCP}
      from:
        - podSelector:
            matchLabels:
              {{- include "berth.selector" (list $ "test") | nindent 14 }}
        {{- with $.Values.networkPolicy.metricsFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}
