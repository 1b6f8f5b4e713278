{{- if .Values.scheduler.enabled }}
{{- $part := list . "scheduler" .Values.scheduler }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "berth.metadata" (list . "scheduler" "berth-scheduler") | nindent 2 }}
data:
  config.yaml: |
    {{- include "berth.schedulerConfig" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" (list . "scheduler" "berth-scheduler") | nindent 2 }}
spec:
  replicas: {{ int .Values.scheduler.replicas }}
  minReadySeconds: 5  # long enough for a kube-scheduler that refuses its flags to exit
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "berth.selector" $part | nindent 6 }}
  template:
    metadata:
      {{- $read := print (include "berth.extenderSettings" .) (include "berth.schedulerConfig" .) }}
      {{- include "berth.podMetadata" (append $part $read) | nindent 6 }}
    spec:
      {{- include "berth.podSpec" $part | nindent 6 }}
      {{- include "berth.spread" $part | nindent 6 }}
      # A sidecar: kube-scheduler starts only once the extender is ready, and stops before it.
      initContainers:
        - restartPolicy: Always
          {{- include "berth.extenderContainer" . | nindent 10 }}
      containers:
        - name: kube-scheduler
          {{- $version := semver .Capabilities.KubeVersion.Version }}
          {{- $tag := printf "v%d.%d.%d" $version.Major $version.Minor $version.Patch }}
          {{- include "berth.image" (list .Values.scheduler.image $tag) | nindent 10 }}
          command: [kube-scheduler]
          args:
            - --config=/etc/kube-scheduler/config.yaml
            - --secure-port=0
            {{- range .Values.scheduler.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          # This asks the extender. When that is down the kubelet stops kube-scheduler, which frees its lease.
          livenessProbe:
            httpGet: {path: /readyz, port: 8081}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: 8081}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.scheduler.resources | nindent 12 }}
          {{- include "berth.securityContext" 65532 | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: scheduler-config, mountPath: /etc/kube-scheduler, readOnly: true}
      volumes:
        {{- include "berth.volumes" . | nindent 8 }}
        - name: scheduler-config
          configMap: {name: berth-scheduler}
{{- include "berth.disruptionBudget" $part }}
{{- end }}
