"""Simulated nodes: one process plays the kubelet of every Node that is marked `berth.dev/simulated`."""

STARTED = "simulating nodes"
"""Logged once the first lists are in."""
