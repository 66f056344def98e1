"""The machine and its process trees: budgets, steal time, pausing, memory and the supervisor."""
