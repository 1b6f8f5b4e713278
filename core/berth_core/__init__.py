"""What every Berth process shares: API access, caches, the queue, writes and the NUMA model."""
