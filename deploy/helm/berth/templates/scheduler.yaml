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
      {{- include "berth.replicaSpec" $part | nindent 6 }}
      # A sidecar: kube-scheduler starts only once the extender is ready, and stops before it.
      initContainers:
        - restartPolicy: Always
          {{- include "berth.extenderContainer" . | nindent 10 }}
          {{- with .Values.extender.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      containers:
        - name: kube-scheduler
          {{- $tag := .Values.scheduler.image.tag | default (include "berth.clusterVersion" .) }}
          {{- include "berth.image" (list . .Values.scheduler.image $tag) | nindent 10 }}
          command: [kube-scheduler]
          args:
            - --config=/etc/kube-scheduler/config.yaml
            - --authentication-skip-lookup  # it would need a ConfigMap of kube-system
            {{- range .Values.scheduler.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          {{- with .Values.scheduler.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          # These two ask the extender. When that is down the kubelet stops kube-scheduler, which frees its lease.
          # The kubelet then starts it again at once, and it may win the lease back: hence one miss at the start.
          startupProbe:
            httpGet: {path: /readyz, port: 8081}
            periodSeconds: 1
            timeoutSeconds: 2
            failureThreshold: 1
          # It bears 10 s of silence, as the lease does. More would break the promise of a hand-over within 25 s:
          # kubeadm's 8 misses of 15 s would let a hung extender stop all scheduling for two minutes.
          livenessProbe:
            httpGet: {path: /readyz, port: 8081}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 2
          # Fails while it waits for an API that an older cluster lacks. 1.30 has no /readyz, and no older cluster.
          readinessProbe:
            httpGet: {path: {{ ternary "/healthz" "/readyz" (regexMatch "^v?1[.]30([^0-9]|$)" $tag) }}, port: 10259, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.scheduler.resources | nindent 12 }}
          {{- include "berth.containerSecurityContext" (list . .Values.scheduler 65532) | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: scheduler-config, mountPath: /etc/kube-scheduler, readOnly: true}
      volumes:
        {{- include "berth.volumes" . | nindent 8 }}
        - name: scheduler-config
          configMap: {name: berth-scheduler}
{{- include "berth.disruptionBudget" $part }}
{{- end }}
