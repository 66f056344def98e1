"""`EnvPoolVecEnv`, and what makes EnvPool do the same work as a Python env."""
