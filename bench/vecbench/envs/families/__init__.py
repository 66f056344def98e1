"""Envs that share a recipe for making each implementation do the same work."""

from vecbench.envs.families import atari, classic, mujoco, text

FAMILIES = (classic.FAMILY, atari.FAMILY, mujoco.FAMILY, text.FAMILY)
