"""A real control plane on loopback, with simulated nodes and the demo."""
