{{- if .Values.agent.enabled }}
{{- $agent := .Values.agent }}
{{- $part := list . "agent" $agent }}
{{- $root := trimSuffix "/" $agent.kubeletRoot }}
{{- $config := $agent.kubeletConfig }}
{{- $told := or $config $agent.kubeletConfigDir (.Values.settings.agent | default dict).topologyManagerPolicy }}
{{- $looks := not (or $told $agent.mountKubeletRoot) }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "berth.metadata" (list . "agent" "berth-agent") | nindent 2 }}
spec:
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels:
      {{- include "berth.selector" $part | nindent 6 }}
  template:
    metadata:
      {{- include "berth.podMetadata" (append $part (include "berth.agentSettings" .)) | nindent 6 }}
    spec:
      {{- include "berth.podSpec" $part | nindent 6 }}
      containers:
        - name: agent
          {{- include "berth.image" (list . .Values.image .Chart.AppVersion) | nindent 10 }}
          args:
            - agent
            - --config=/etc/berth/agent.yaml
            - "--host={{ .Values.listenAddress }}"
            - --port=8082
            - --kubelet-root=/host/kubelet
            - --sysfs=/host/sys
            {{- if $config }}
            - --kubelet-config=/host/kubelet-config
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- if $agent.kubeletConfigDir }}
            - {name: BERTH_AGENT__KUBELET_CONFIG_DIR, value: /host/kubelet-config.d}
            {{- end }}
            {{- if $agent.kubeletCertificate }}
            - {name: BERTH_AGENT__KUBELET_CERTIFICATE, value: /host/kubelet.crt}
            {{- end }}
            {{- with $agent.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8082}
          {{- include "berth.probes" "/healthz" | nindent 10 }}
          resources:
            {{- toYaml $agent.resources | nindent 12 }}
          # The kubelet's socket and checkpoints belong to root.
          {{- include "berth.containerSecurityContext" (list . $agent 0) | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- include "berth.mounts" . | nindent 12 }}
            - {name: sysfs, mountPath: /host/sys/devices/system, readOnly: true}
            {{- if $agent.mountKubeletRoot }}
            # Without propagation, volumes that the node unmounts would stay mounted here and block their detach.
            - {name: kubelet, mountPath: /host/kubelet, readOnly: true, mountPropagation: HostToContainer}
            {{- range $agent.hiddenFolders }}
            - {name: cover, mountPath: /host/kubelet/{{ . }}, readOnly: true}
            {{- end }}
            {{- else }}
            - {name: kubelet, mountPath: /host/kubelet/pod-resources, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- if $looks }}
            - {name: usual-config, mountPath: /host/kubelet/config.yaml, readOnly: true}
            {{- end }}
            {{- if $config }}
            - {name: kubelet-config, mountPath: /host/kubelet-config, readOnly: true}
            {{- end }}
            {{- if $agent.kubeletConfigDir }}
            - {name: kubelet-config-dir, mountPath: /host/kubelet-config.d, readOnly: true}
            {{- end }}
            {{- if $agent.kubeletCertificate }}
            - {name: kubelet-certificate, mountPath: /host/kubelet.crt, readOnly: true}
            {{- end }}
      volumes:
        {{- include "berth.volumes" . | nindent 8 }}
        {{- with $agent.kubeletCertificate }}
        - name: kubelet-certificate
          hostPath: {path: {{ . | quote }}, type: File}
        {{- end }}
        - name: sysfs
          hostPath: {path: /sys/devices/system, type: Directory}
        - name: kubelet
          hostPath: {path: {{ print $root (ternary "" "/pod-resources" $agent.mountKubeletRoot) | quote }}, type: Directory}
        {{- if and $agent.mountKubeletRoot $agent.hiddenFolders }}
        - name: cover
          emptyDir: {}
        {{- end }}
        {{- if $looks }}
        # For a kubelet that cannot be asked, as kubeadm's. One that keeps its file elsewhere leaves an empty one here.
        - name: usual-config
          hostPath: {path: {{ print $root "/config.yaml" | quote }}, type: FileOrCreate}
        {{- end }}
        {{- if $config }}
        - name: kubelet-config
          hostPath: {path: {{ $config | quote }}, type: File}
        {{- end }}
        {{- with $agent.kubeletConfigDir }}
        - name: kubelet-config-dir
          hostPath: {path: {{ . | quote }}, type: Directory}
        {{- end }}
{{- end }}
