# Berth as a second scheduler.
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
nodes:
  - role: control-plane
  - role: worker
    labels: {pool: workers}
  - role: worker
    labels: {pool: workers}
