from compgen.decoding.drafts import Ngrams


def learned(*texts):
    ngrams = Ngrams()
    for text in texts:
        ngrams.learn(text)
    return ngrams


def test_the_longest_context_decides():
    ngrams = learned([1, 5, 6], [2, 5, 7], [2, 5, 7])
    assert [ngrams.guess(before)[0] for before in ((1, 5), (2, 5), (3, 5))] == [6, 7, 7]
    assert ngrams.guess((9,))[1] == 0


def test_the_budget_goes_to_the_surest_tokens():
    ngrams = learned(*[[1, 2, 3, 4]] * 20, [7, 8], [7, 9], [7, 9])
    outputs = [[7], [1], [99]]
    assert ngrams.drafts(outputs, 3, [7] * 3) == [[], [2, 3, 4], []]
    assert ngrams.drafts(outputs, 3, [7, 2, 7]) == [[9], [2, 3], []]
    assert ngrams.drafts(outputs, 0, [7] * 3) == [[], [], []]
