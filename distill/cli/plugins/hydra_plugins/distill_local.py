"""Hydra 1.3 takes launchers only from the namespace package `hydra_plugins`, which must have no __init__.py."""

from distill.cli.local import SideBySide


class LocalLauncher(SideBySide):
    pass
