"""Commands, and an example's input as text: `push a red circle ; grid 6 ; agent 2 0 east ; ...`."""

import re
from typing import NamedTuple

from compgen.errors import UserError
from compgen.forms.grid.world import COLOURS, HEADINGS, SHAPES, Cell, Thing, World

VERBS = ("walk", "push", "pull")
EXTENTS = ("small", "big")
MANNERS = ("cautiously", "hesitantly", "while spinning", "while zigzagging")

_COLOUR, _SHAPE, _EXTENT, _MANNER, _HEADING = (
    f"({'|'.join(words)})" for words in (COLOURS, SHAPES, EXTENTS, MANNERS, HEADINGS)
)
_COMMAND = re.compile(
    f"(walk to|push|pull) a (?:{_COLOUR} )?(?:{_EXTENT} )?{_SHAPE}(?: {_MANNER})?"
)
_GRID = re.compile(r"grid (\d{1,3})")
_AGENT = re.compile(rf"agent (\d{{1,3}}) (\d{{1,3}}) {_HEADING}")
_THING = re.compile(rf"(\d{{1,3}}) (\d{{1,3}}) {_COLOUR} {_SHAPE} ([1-4])")


class Command(NamedTuple):
    verb: str
    colour: str | None
    extent: str | None
    shape: str
    manner: str | None

    def __str__(self) -> str:
        verb = "walk to" if self.verb == "walk" else self.verb
        return " ".join(filter(None, (verb, "a", *self[1:])))

    def referent(self, world: World) -> Cell:
        """`small` and `big` compare the things that the other words fit."""
        sizes = {
            cell: thing.size
            for cell, thing in world.things.items()
            if thing.shape == self.shape and self.colour in (None, thing.colour)
        }
        wanted = (min if self.extent == "small" else max)(sizes.values(), default=0)
        cells = [cell for cell, size in sizes.items() if size == wanted or not self.extent]
        if len(cells) != 1:
            raise UserError(f"{str(self)!r} fits {len(cells)} things in its grid, and not one.")
        return cells[0]


def read_command(text: str) -> Command:
    verb, colour, extent, shape, manner = _fields(_COMMAND, text, "walk to a red small circle")
    return Command(verb.removesuffix(" to"), colour, extent, shape, manner)


def write_input(command: Command, world: World) -> str:
    """Things are in the order of their cells, since the published order gives the target away."""
    things = (" ".join(map(str, (*cell, *thing))) for cell, thing in sorted(world.things.items()))
    agent = f"agent {world.agent[0]} {world.agent[1]} {HEADINGS[world.heading]}"
    return " ; ".join([str(command), f"grid {world.size}", agent, *things])


def read_input(text: str) -> tuple[Command, World]:
    parts = [" ".join(part.split()) for part in text.split(";")]
    command, grid, agent, *rest = parts + [""] * (3 - len(parts))
    size = int(_fields(_GRID, grid, "grid 6")[0])
    row, column, heading = _fields(_AGENT, agent, "agent 2 0 east")
    fields = [_fields(_THING, part, "0 1 yellow circle 3") for part in rest]
    things = {(int(r), int(c)): Thing(colour, shape, int(n)) for r, c, colour, shape, n in fields}
    world = World(size, (int(row), int(column)), HEADINGS.index(heading), things)
    if len(things) < len(rest) or not all(map(world.holds, [world.agent, *things])):
        raise UserError(f"In {text[:60]!r}, a cell has two things or lies outside the grid.")
    return read_command(command), world


def _fields(pattern: re.Pattern[str], text: str, like: str) -> tuple[str, ...]:
    if not (match := pattern.fullmatch(text)):
        raise UserError(f"A gSCAN input has {text[:60]!r} where one such as {like!r} belongs.")
    return match.groups()
