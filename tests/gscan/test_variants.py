import collections

from compgen.data.examples import Example
from compgen.forms.grid.commands import read_input
from compgen.forms.grid.world import read_actions
from compgen.gscan.variants import Gscan

TEXT = "push a circle ; grid 3 ; agent 0 0 east ; 1 1 red circle 1"


def test_random_headings_change_the_first_turn_and_not_where_the_plan_ends(grid_pairs):
    examples = [Example(str(number), *pair) for number, pair in enumerate(grid_pairs)]
    settings = Gscan(random_headings=True)
    turned = settings.training(examples)
    assert turned == settings.training(examples) and settings.scored(examples) == examples
    assert turned == Gscan(random_test_headings=True).scored(examples)
    headings = collections.Counter(read_input(example.input)[1].heading for example in turned)
    assert len(headings) == 4 and min(headings.values()) > 30
    for old, new in zip(examples, turned, strict=True):
        assert old.target.partition("walk")[2] == new.target.partition("walk")[2]
        ends = [list(read_input(e.input)[1].trace(read_actions(e.target)))[-1] for e in (old, new)]
        assert ends[0] == ends[1]


def test_each_state_of_a_plan_starts_a_row():
    example = Example("7", TEXT, "walk turn right walk push push")
    rows = Gscan(intermediate_states=True).training([example])
    assert [(row.input.split(" ; ", 2)[2], row.target) for row in rows] == [
        ("agent 0 0 east ; 1 1 red circle 1", "walk turn right walk push push"),
        ("agent 0 1 east ; 1 1 red circle 1", "turn right walk push push"),
        ("agent 0 1 south ; 1 1 red circle 1", "walk push push"),
        ("agent 1 1 south ; 1 1 red circle 1", "push push"),
        ("agent 2 1 south ; 2 1 red circle 1", "push"),
    ]
