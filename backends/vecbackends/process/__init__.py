"""Starts, watches, pauses, measures and ends processes, for the sharded envs and the benchmark alike."""
