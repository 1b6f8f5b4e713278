apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "berth.metadata" (list . "settings" "berth-settings") | nindent 2 }}
data:
  operator.yaml: |
    {{- include "berth.operatorSettings" . | nindent 4 }}
  extender.yaml: |
    {{- include "berth.extenderSettings" . | nindent 4 }}
  agent.yaml: |
    {{- include "berth.agentSettings" . | nindent 4 }}
