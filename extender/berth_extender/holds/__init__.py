"""Keeps held room for the pod that it is meant for."""
