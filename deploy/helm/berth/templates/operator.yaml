{{- if .Values.operator.enabled }}
{{- $part := list . "operator" .Values.operator }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" (list . "operator" "berth-operator") | nindent 2 }}
spec:
  replicas: {{ int .Values.operator.replicas }}
  strategy:
    {{- if include "berth.elects" . }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "berth.selector" $part | nindent 6 }}
  template:
    metadata:
      {{- include "berth.podMetadata" (append $part (include "berth.operatorSettings" .)) | nindent 6 }}
    spec:
      {{- include "berth.replicaSpec" $part | nindent 6 }}
      containers:
        - name: operator
          {{- include "berth.image" (list . .Values.image .Chart.AppVersion) | nindent 10 }}
          args: [operator, --config=/etc/berth/operator.yaml, "--host={{ .Values.listenAddress }}", --port=8080]
          {{- with .Values.operator.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
          {{- include "berth.probes" "/healthz" | nindent 10 }}
          resources:
            {{- toYaml .Values.operator.resources | nindent 12 }}
          {{- include "berth.containerSecurityContext" (list . .Values.operator 65532) | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- include "berth.mounts" . | nindent 12 }}
      volumes:
        {{- include "berth.volumes" . | nindent 8 }}
{{- include "berth.disruptionBudget" $part }}
{{- end }}
