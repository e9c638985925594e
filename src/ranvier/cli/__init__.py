"""The `ranvier` command. It parses and prints; the work is done elsewhere."""

from ranvier.cli.app import main

__all__ = ["main"]
