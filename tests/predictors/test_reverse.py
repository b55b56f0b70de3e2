from compgen.data.examples import Example
from compgen.predictors import reverse

PAIRS = [
    ("rivers", "river"),
    ("cities", "city"),
    ("longest rivers", "longest ( river )"),
    ("big cities", "major ( city )"),
    ("how many cities", "count ( city )"),
    ("cities named austin", 'named ( city , "austin" )'),
]


def best(source, *targets):
    model = reverse.ReverseModel(reverse.learn([Example("", *pair) for pair in PAIRS]))
    return max(targets, key=lambda target: model.log_probability(source, target))


def test_a_program_that_leaves_out_or_adds_to_the_input_scores_lower():
    gold = "count ( major ( river ) )"
    others = ["count ( river )", "major ( river )", "count ( longest ( major ( river ) ) )"]
    assert best("how many big rivers", *others, gold) == gold


def test_a_new_name_is_explained_by_its_copy():
    wrong, gold = 'named ( city , "austin" )', 'named ( city , "Zürich" )'
    assert best("cities named zürich", wrong, gold) == gold
