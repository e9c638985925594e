"""A game between a person at a terminal and a program."""

import numpy as np

from ranvier.agents.game import Game, move_named
from ranvier.agents.match import Player


def play_person(game: Game, program: Player, person_begins: bool, record: list[int]) -> None:
    """Play until the game ends or the person quits. `record` always holds the moves so far."""
    print(
        f"You are {'X' if person_begins else 'O'}. Type a move such as {game.name_of(game.openings[0])}, undo or quit."
    )
    positions = [game.start(1)]
    while not (outcome := game.outcome(positions[-1]))[0][0]:
        if len(record) % 2 == person_begins:
            move = int(program(positions[-1], [record])[0])
            print(f"Ranvier plays {game.name_of(move)}.")
        else:
            print(f"\n{game.drawing(positions[-1][0])}")
            try:
                typed = input("Your move: ").strip().lower()
            except EOFError:
                typed = "quit"
            if typed == "quit":
                return
            try:
                if typed == "undo" and len(record) >= 2:
                    del record[-2:], positions[-2:]
                    continue
                move = move_named(game, typed)
                if not game.legal(positions[-1])[0, move]:
                    raise ValueError(f"{game.name_of(move)} is against the rules here.")
            except ValueError as error:
                print(error)
                continue
        record.append(move)
        positions.append(game.after(positions[-1], np.array([move])))
    value = int(outcome[1][0]) * (-1 if len(record) % 2 == person_begins else 1)
    print(f"\n{game.drawing(positions[-1][0])}\n{['A draw.', 'You win.', 'Ranvier wins.'][value]}")
