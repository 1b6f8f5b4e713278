"""The settings: one module for each section of the file, and `settings.Settings` for the whole.

A role reads them once, at its start. `make generate` writes their page of the manual and the chart's schema.
"""
