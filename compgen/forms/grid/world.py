"""The grid, and what each action does to it. Row 0 is the north, and column 0 the west."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

SHAPES = ("square", "cylinder", "circle")
COLOURS = ("yellow", "green", "red", "blue")
SIZES = (1, 2, 3, 4)
HEADINGS = ("east", "south", "west", "north")
LEFT, RIGHT = "turn left", "turn right"
ACTIONS = ("walk", "push", "pull", "stay", LEFT, RIGHT)

Cell = tuple[int, int]

_AHEAD = ((0, 1), (1, 0), (0, -1), (-1, 0))


class Thing(NamedTuple):
    colour: str
    shape: str
    size: int

    @property
    def weight(self) -> int:
        """The pushes or pulls that move it a cell."""
        return 1 if self.size <= 2 else 2


@dataclasses.dataclass(frozen=True)
class World:
    size: int
    agent: Cell
    heading: int  # Its place in HEADINGS.
    things: Mapping[Cell, Thing]
    # The cells whose heavy thing has had one of its two efforts.
    strained: frozenset[Cell] = frozenset()

    def holds(self, cell: Cell) -> bool:
        return 0 <= cell[0] < self.size and 0 <= cell[1] < self.size

    def is_free(self, cell: Cell) -> bool:
        return self.holds(cell) and cell not in self.things

    def after(self, action: str) -> "World":
        if action in (LEFT, RIGHT):
            heading = (self.heading + (1 if action == RIGHT else -1)) % 4
            return dataclasses.replace(self, heading=heading)
        there = beside(self.agent, displacement(self.heading, action))
        if action == "walk":
            return dataclasses.replace(self, agent=there) if self.holds(there) else self
        if action == "stay" or self.agent not in self.things:
            return self
        if self.things[self.agent].weight == 2 and self.agent not in self.strained:
            return dataclasses.replace(self, strained=self.strained | {self.agent})
        eased = dataclasses.replace(self, strained=self.strained - {self.agent})
        if not self.is_free(there):
            return eased
        things = {there if cell == self.agent else cell: it for cell, it in self.things.items()}
        return dataclasses.replace(eased, agent=there, things=things)

    def trace(self, actions: Iterable[str]) -> Iterator["World"]:
        """This world, and the one after each action."""
        world = self
        yield world
        for action in actions:
            yield (world := world.after(action))


def beside(cell: Cell, heading: int) -> Cell:
    return cell[0] + _AHEAD[heading][0], cell[1] + _AHEAD[heading][1]


def displacement(heading: int, action: str) -> int:
    """A pull goes backwards, as in the authors' planner. Their replay of it goes forwards."""
    return (heading + 2) % 4 if action == "pull" else heading


def read_actions(text: str) -> list[str] | None:
    """None if the text has anything else."""
    actions = re.findall(r"turn \S+|\S+", " ".join(text.split()))
    return actions if set(actions) <= set(ACTIONS) else None
