"""What a kubelet does with a pod on a machine with NUMA zones."""
