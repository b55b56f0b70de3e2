"""The one right plan for a command."""

import itertools

from compgen.forms.grid.commands import Command
from compgen.forms.grid.world import LEFT, RIGHT, Cell, World, beside, displacement

_TURNS: tuple[list[str], ...] = ([], [RIGHT], [LEFT, LEFT], [LEFT])  # By quarters clockwise.
_SPIN = [LEFT] * 4
_LOOK = [LEFT, RIGHT, RIGHT, LEFT]  # As published. The authors' README has it the other way round.


def plan(command: Command, world: World) -> list[str]:
    target = command.referent(world)
    actions: list[str] = []
    heading = world.heading
    for move in _route(world.agent, target, zigzag=command.manner == "while zigzagging"):
        actions += _in_manner(_TURNS[(move - heading) % 4], "walk", command.manner)
        heading = move
    if command.verb != "walk":
        way = displacement(heading, command.verb)
        effort = _in_manner([], command.verb, command.manner)
        cell = target
        while world.is_free(cell := beside(cell, way)):
            actions += effort * world.things[target].weight
    return actions


def _route(start: Cell, end: Cell, *, zigzag: bool) -> list[int]:
    """The heading of each move."""
    down, right = end[0] - start[0], end[1] - start[1]
    across, along = [0 if right > 0 else 2] * abs(right), [1 if down > 0 else 3] * abs(down)
    if not zigzag:
        return across + along
    pairs = itertools.zip_longest(across, along)
    return [move for pair in pairs for move in pair if move is not None]


def _in_manner(turns: list[str], action: str, manner: str | None) -> list[str]:
    return [
        *_SPIN * (manner == "while spinning"),
        *turns,
        *_LOOK * (manner == "cautiously"),
        action,
        *["stay"] * (manner == "hesitantly"),
    ]
