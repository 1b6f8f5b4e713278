"""The annotations by which a drain knows its own jobs."""

DRAINED_NODE = "berth.dev/drained-node"
"""Marks a job that `berth drain` made. Its value is the name of the node, as is that of the next."""
MARKED_NODE = "berth.dev/marked-node"
"""Marks a job that the operator made for another tool's drain. Such a job gives way to any other for the same pod."""
DRAIN_ID = "berth.dev/drain-id"
"""Tells which run of `berth drain` may end the job: the one that made it, or the last to take it over."""
