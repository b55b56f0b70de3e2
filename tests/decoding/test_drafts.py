import jax.numpy as jnp
import numpy as np

from compgen.decoding import drafts


def learned(*texts):
    ngrams = drafts.empty()
    for text in texts:
        places = np.arange(len(text))[None]
        ngrams = drafts.learn(ngrams, jnp.array([text]), places, places > 0)
    return ngrams


def after(ngrams, texts, count):
    before = drafts.history(jnp.array(texts), np.full((len(texts), 1), len(texts[0])))
    return drafts.draft(ngrams, before[:, 0], count)


def test_the_longest_context_decides():
    tokens, chances = after(
        learned([1, 5, 6], [2, 5, 7], [2, 5, 7]), [[1, 5], [2, 5], [3, 5], [5, 9]], 1
    )
    assert tokens[:3, 0].tolist() == [6, 7, 7]
    assert chances[3, 0] == 0


def test_the_budget_goes_to_the_surest_tokens():
    ngrams = learned(*[[1, 2, 3, 4]] * 20, [7, 8], [7, 9], [7, 9])
    tokens, chances = after(ngrams, [[7], [1], [99]], 7)
    assert (tokens[0, 0], tokens[1, :3].tolist()) == (9, [2, 3, 4])
    counts = [drafts.allot(chances, budget).tolist() for budget in (0, 3, 4, 21)]
    assert counts == [[0, 0, 0], [0, 3, 0], [1, 3, 0], [1, 3, 0]]


def test_a_full_table_starts_again():
    ngrams = learned([1, 2])
    assert after(drafts.forget_if_full(ngrams), [[1]], 1)[1] > 0
    assert after(drafts.forget_if_full(ngrams._replace(learned=10**6)), [[1]], 1)[1] == 0
