"""`ranvier go`: play Go against a trained network."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from ranvier.cli.parsing import call, pick

_COMMANDS = {"play": "Play in the terminal.", "gtp": "Be the engine of a Go program, through the Go Text Protocol."}


def _network(model: Path | None) -> Any:
    from ranvier.cli.loading import load_model
    from ranvier.zoo.alphago_zero import SHIPPED, PolicyValueNetwork

    network = load_model(model or SHIPPED)
    if not isinstance(network, PolicyValueNetwork) or network.game != "go":
        raise ValueError(f"{model} is not a network that plays Go. Train one with: ranvier run alphago-zero")
    return network


def play(
    model: Path | None = None,
    /,
    *,
    colour: Literal["black", "white"] = "black",
    simulations: int = 400,
    sgf: Path | None = None,
    seed: int = 0,
) -> None:
    """Play Go in the terminal. Two passes end the game, and every stone then counts, so capture dead ones first.

    Args:
        model: A network from ranvier run alphago-zero, or its folder. By default the 7 x 7 one that comes with Ranvier.
        colour: Yours. Black begins.
        simulations: How much the network searches for each move.
        sgf: A new file for the record of the game.
        seed: Another seed may give other replies.
    """
    from ranvier.agents.terminal import play_person

    network, record = _network(model), list[int]()
    game, player = network.rules(), network.player(simulations, seed)
    if sgf:
        sgf.touch(exist_ok=False)
    print(f"Komi is {game.komi:g}. To pass, type pass.")
    try:
        play_person(game, player, colour == "black", record)
    finally:
        if sgf:
            sides = ("You", "Ranvier") if colour == "black" else ("Ranvier", "You")
            sgf.write_text(game.sgf(record, *sides), encoding="utf-8")


def gtp(model: Path | None = None, /, *, simulations: int = 400, seed: int = 0) -> None:
    """Answer Go Text Protocol commands on standard input, for a board such as Sabaki or GoGui.

    Args:
        model: A network from ranvier run alphago-zero, or its folder. By default the 7 x 7 one that comes with Ranvier.
        simulations: How much the network searches for each move.
        seed: Another seed may give other replies.
    """
    from ranvier.agents.go.gtp import Engine, serve

    network = _network(model)
    engine = Engine(network.size, network.komi, lambda game: network.player(simulations, seed, game))
    serve(engine, sys.stdin.buffer, sys.stdout)


def main(arguments: Sequence[str]) -> None:
    if name := pick("ranvier go", "command", _COMMANDS, arguments):
        call(f"ranvier go {name}", play if name == "play" else gtp, arguments[1:])
