"""The soak: every feature at once on a real control plane, under faults. `python -m tests.soak --help` runs it.

fleet.py      the nodes and workloads
actions.py    what users do; faults.py, what goes wrong. To add either, write a function and list it there.
stage.py      the cluster, and the means with which an action works on it
play.py       one seed from start to end
recording.py  the watches and the audit log, which make a History (history.py)
removals.py   who removed each pod
judges/       one function for each invariant
report.py     the verdict, with the history that explains each violation
"""
