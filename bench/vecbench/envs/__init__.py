"""How to name an env, build it and choose its actions. This runs inside measured processes."""
