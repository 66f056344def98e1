"""The largest input that is accepted. docs/suites.md lists these."""

MAX_CASES = 5_000
MAX_NUM_ENVS = 16_384
MAX_ROUNDS = 1_000
MAX_SECONDS = 600
MAX_TIMEOUT_S = 86_400
MAX_POLICY_MS = 60_000
MAX_SEED = 10**9
MAX_SUITE_BYTES = 2**20
MAX_NAME_LENGTH = 200
