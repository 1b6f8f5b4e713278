{{- /* `helm test`. It is left out of `helm template`, whose output kubectl would start as an ordinary pod. */ -}}
{{- if include "berth.seesCluster" . }}
apiVersion: v1
kind: Pod
metadata:
  {{- include "berth.metadata" (list . "test" "berth-test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  {{- with .Values.imagePullSecrets }}
  imagePullSecrets:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with pick .Values.operator "nodeSelector" "tolerations" }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  containers:
    - name: test
      {{- include "berth.image" (list . .Values.image .Chart.AppVersion) | nindent 6 }}
      command:
        - python
        - -c
        - |
          import sys, urllib.request
          for url in sys.argv[1:]:
              print(url, flush=True)
              urllib.request.urlopen(url, timeout=10)
      args:
        {{- range $role, $served := include "berth.roles" . | fromYaml }}
        - http://berth-{{ $role }}:{{ $served.port }}/readyz
        {{- end }}
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 64Mi}
      {{- include "berth.containerSecurityContext" (list . (pick .Values.operator "securityContext") 65532) | nindent 6 }}
{{- end }}
