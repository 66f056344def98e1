"""Envs that share a recipe for making each implementation do the same work."""

from vecbench.envs.families import atari, box2d, classic, jax, minigrid, mujoco, pettingzoo, text, toy_text

FAMILIES = (
    classic.Classic(),
    atari.Atari(),
    mujoco.Mujoco(),
    box2d.Box2D(),
    toy_text.ToyText(),
    minigrid.MiniGrid(),
    text.Text(),
    pettingzoo.PettingZoo(),
    jax.Jax(),
)
