"""Makes room on one node for a waiting pod, by preemption or by defragmentation."""
