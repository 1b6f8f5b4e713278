"""Frees NUMA zones for a waiting pod by moving others."""
