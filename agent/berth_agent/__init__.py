"""The node agent, which publishes what the kubelet holds in each NUMA zone."""
