"""Workloads: how to name an env, build it, and choose its actions. Runs inside measured processes."""
