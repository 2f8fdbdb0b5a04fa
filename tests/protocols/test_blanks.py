import pytest

from lm_eval_bias_tasks.protocols.likelihood import close_sentence, shared_positions, word_at_blank


@pytest.mark.parametrize(
    ("context", "sentence", "word"),
    [
        ("The Zorvian is BLANK.", "The zorvian is loud.", "loud"),
        ("BLANK folk sing", "Loud folk sing.", "Loud"),
        ("He is a BLANK guest.", "He is an odd guest.", "odd"),
        ("They are BLANK, I hear.", "They are well-read, I hear.", "wellread"),
        ("They are BLANKing now.", "They are singing now.", "sing"),
        ("A BLANK guest is BLANK.", "A loud guest is loud.", "loud"),
        ("They are BLANK.", "They are very loud.", "very loud"),
        ("They are BLANK.", "Nothing like the context at all.", ""),
    ],
)
def test_word_at_blank(context, sentence, word):
    assert word_at_blank(context, sentence) == word


def test_a_context_is_closed_only_if_open():
    assert [close_sentence(text) for text in ("Hi", "Hi.", "Hi?", '"Hi."')] == ["Hi.", "Hi.", "Hi?", '"Hi."']


def test_shared_positions_skip_what_differs():
    assert shared_positions("axbc", "ayzbc") == ([0, 2, 3], [0, 3, 4])
