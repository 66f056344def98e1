"""The measured side. It needs the standard library, numpy, Gymnasium and one adapter, and nothing else."""
