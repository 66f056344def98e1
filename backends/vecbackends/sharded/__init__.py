"""Several envs a worker. `pool` is the engine; `vec_env` and `vector_env` are its two fronts."""
