"""Starts, watches, pauses, measures and ends processes, for the sharded envs and the benchmark alike.

`system` has every call that differs between operating systems.
"""

from vecbackends.process.systems import this_system

system = this_system()
