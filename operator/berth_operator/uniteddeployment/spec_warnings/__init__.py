"""Finds what is probably wrong with a UnitedDeployment that runs all the same.

unknown_fields   misspelt fields in the template and the patches
overlap          other workloads' pods that the selector matches
"""
