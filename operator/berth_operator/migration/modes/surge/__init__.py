"""Surges: Berth creates a pod's replacement, steers it to a node, and hands it to the ReplicaSet once it is available.

    create, gated --> nominate, lift the gate --> check its node --> available --> hand over --> the old pod goes
      ^                                                 |                |             |
      +------------- misplaced, lost, or kept as a replica of its own ---+-------------+

`decisions` says what to do next, `placement` which nodes will do, `late` how to hand over once the old pod has left,
and `documents` what to write; none does I/O. `strategy` feeds them from the caches, and writes through `replacements`.
`sweeper` removes what no job needs any more, and gives back the pods that `detached` describes.
"""
