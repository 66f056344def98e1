"""The calls that differ between operating systems. Each system has one file that provides them all."""

from vecbackends.process.linux import *  # noqa: F403
