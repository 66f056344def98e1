"""Looks for what a short run can't show: lines that would do something else if the envs lived in other processes.

`reach` finds the objects that the envs can get at, `source` the user's code, and `values` what an expression in it
stands for. A `Survey` puts them together. `shared_state`, `handed_over` and `old_class` hold the rules.
"""
