{{- /*
The extender of the default scheduler. No pod is scheduled while it is down, so it can wait for nothing that
is a pod: it names its node, uses the host's network, and reaches the API server without kube-proxy.
*/ -}}
{{- if .Values.extender.controlPlaneNodes }}
{{ include "berth.serviceAccount" (list . "extender") }}
{{- end }}
{{- range $node := .Values.extender.controlPlaneNodes }}
{{- $part := list $ "extender" (set (pick $.Values.extender "podSecurityContext") "tolerations" (list (dict "operator" "Exists"))) }}
{{- $id := sha256sum $node | trunc 8 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" (list $ "extender" (print "berth-extender-" $id)) | nindent 2 }}
spec:
  replicas: 1
  strategy:
    type: Recreate  # two cannot share the host's ports
  selector:
    matchLabels:
      {{- include "berth.selector" $part | nindent 6 }}
      berth.dev/control-plane-node: {{ $id | quote }}
  template:
    metadata:
      {{- $metadata := set (pick $.Values.extender "podAnnotations") "podLabels" (dict "berth.dev/control-plane-node" $id) }}
      {{- include "berth.podMetadata" (list $ "extender" $metadata (include "berth.extenderSettings" $)) | nindent 6 }}
    spec:
      {{- include "berth.podSpec" $part | nindent 6 }}
      nodeName: {{ $node | quote }}
      hostNetwork: true
      containers:
        - env:
            - name: KUBERNETES_SERVICE_HOST
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
            - name: KUBERNETES_SERVICE_PORT
              value: {{ int $.Values.extender.apiServerPort | quote }}
            {{- with $.Values.extender.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- include "berth.extenderContainer" $ | nindent 10 }}
      volumes:
        {{- include "berth.volumes" $ | nindent 8 }}
{{- end }}
