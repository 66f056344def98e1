"""Envs that share a recipe for making each implementation do the same work."""

from vecbench.envs.families import atari, box2d, classic, minigrid, mujoco, text, toy_text

FAMILIES = (classic.FAMILY, atari.FAMILY, mujoco.FAMILY, box2d.FAMILY, toy_text.FAMILY, minigrid.FAMILY, text.FAMILY)
