# The default scheduler calls the extender. Until Berth is installed no pod is scheduled, and no node is Ready.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
kubeadmConfigPatches:
  # kind gives every node the same kubelet configuration. The memory manager stays off, because it needs
  # the NUMA zones of the host, which the virtual machine of Docker Desktop may not show. See docs/numa.md.
  - |
    kind: KubeletConfiguration
    cpuManagerPolicy: static
    reservedSystemCPUs: "0"
    topologyManagerPolicy: single-numa-node
  - |
    kind: ClusterConfiguration
    scheduler:
      extraArgs:
        config: /etc/berth/scheduler-config.yaml
      extraVolumes:
        - name: berth
          hostPath: /etc/berth/scheduler-config.yaml
          mountPath: /etc/berth/scheduler-config.yaml
          pathType: File
          readOnly: true
nodes:
  - role: control-plane
    extraMounts:
      - hostPath: deploy/kind/scheduler-config.yaml  # from the top of the repository
        containerPath: /etc/berth/scheduler-config.yaml
        readOnly: true
  - role: worker
    labels: {pool: workers}
  - role: worker
    labels: {pool: workers}
