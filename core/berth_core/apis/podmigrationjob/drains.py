"""The annotations by which a drain knows its own jobs. The value of each is the name of the node."""

DRAINED_NODE = "berth.dev/drained-node"
"""Marks a job that `berth drain` made."""
MARKED_NODE = "berth.dev/marked-node"
"""Marks a job that the operator made for another tool's drain. Such a job gives way to any other for the same pod."""
