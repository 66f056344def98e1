"""Looks for what a short run can't show: state that ties the envs to the script or to one another.

`reach` finds the objects and the code that the envs can get at. `source` finds the user's code that may still run, and
`values` what an expression in it stands for. `search` puts them together.
"""
