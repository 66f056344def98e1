"""From a suite to the cases to measure. Nothing here builds an env."""
