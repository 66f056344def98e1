"""Findings, tables, charts and pages. They read a stored run and nothing else."""
