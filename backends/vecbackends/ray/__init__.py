"""The sharded engine with Ray actors for workers."""
