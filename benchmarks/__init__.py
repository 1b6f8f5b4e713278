"""`make bench`: each figure beside its baseline, from one run. docs/performance.md gives the methods."""
