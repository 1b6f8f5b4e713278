"""Finds the cheapest moves after which one node admits a waiting pod. It does no I/O.

`search` picks the pods that leave a node, and `relocation` finds nodes that take them.
"""
