"""Whether a gSCAN plan gets there, by any route."""

from compgen.data.examples import Example
from compgen.forms.grid.commands import read_input
from compgen.forms.grid.world import read_actions


def right_cell(example: Example, prediction: str) -> dict[str, float]:
    """`right_cell` is of the agent alone. `right_grid` also needs each thing where it belongs."""
    _, world = read_input(example.input)
    gold, ours = read_actions(example.target), read_actions(prediction)
    if gold is None or ours is None:
        return {"right_cell": False, "right_grid": False}
    (*_, wanted), (*_, reached) = world.trace(gold), world.trace(ours)
    arrived = reached.agent == wanted.agent
    return {"right_cell": arrived, "right_grid": arrived and reached.things == wanted.things}
