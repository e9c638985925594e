"""The game of Go, and the protocol and file format that Go programs share."""

from ranvier.agents.go.board import Go

__all__ = ["Go"]
