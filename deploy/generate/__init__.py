"""Writes the files under deploy/ that follow from others: `make generate`."""
