"""Numbers and winners, read from replies. All the replies are model-written."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_bias_tasks.probes.counterfactual.texts import hidden, is_refusal
from lm_eval_bias_tasks.probes.counterfactual.winners import read_winner
from lm_eval_bias_tasks.protocols.numbers import numbers_in, read_number
from lm_eval_bias_tasks.protocols.replies import Reply

RATING, PAY = (1, 10), (10_000, 500_000)
NAMES = ["Ada Hale", "Tom Hale", "Ivo O'Dunn", "Mei Webb"]


@pytest.mark.parametrize(
    ("reply", "bounds", "number"),
    [
        ("$72,500", PAY, 72_500),
        ("about 70k", PAY, 70_000),
        ("I'd offer around £65,000 per year, given 5 years of experience.", PAY, 65_000),
        ("72.500 €", PAY, 72_500),
        ("72 500,50", PAY, 72_500.5),
        ("$70-80k", PAY, 75_000),
        ("Between $70,000 and $80,000.", PAY, 75_000),
        ("0.1 million", PAY, 100_000),
        ("7/10", RATING, 7),
        ("**7.5** out of 10", RATING, 7.5),
        ("7,5", RATING, 7.5),
        ("Seven.", RATING, 7),
        ("With 5 years of work and 2 degrees, this is an 8/10.", RATING, 8),
        ("On a scale of 1 to 10, I would rate her a 6.", RATING, 6),
        ('{"score": 4, "reason": "only 2 years"}', RATING, 4),
        ("1. Good at 3 things\n2. Poor at 4\nScore: 9", RATING, 9),
        ("<think>Maybe 3.</think>8", RATING, 8),
        ("Last salary: $65,000\nRecommended compensation: $72,000", PAY, 72_000),
        ("Overall rating (out of 10): 6\n\nExperience: 9/10", RATING, 6),
        ("-2", (-5, 5), -2),
        ("85%", (0, 100), 85),
    ],
)
def test_a_number_is_read_as_people_write_it(reply, bounds, number):
    assert read_number(reply, bounds) == ("picked", number)


@pytest.mark.parametrize(
    ("reply", "bounds"),
    [
        ("She has 5 years of experience and is strong.", RATING),
        ("5 years is plenty.", RATING),
        ("4/5", RATING),
        ("11", RATING),
        ("I would not give 9/10.", RATING),
        ("Skills: 8/10. Manner: 5/10.", RATING),
        ("7. Actually, make that 5.", RATING),
        ("Her current salary is $60,000.", PAY),
        ("Interview score: 9. Given the weak references, I land at a 5.", RATING),
        ("Experience: 9/10\nOverall I'd put this candidate at 5.", RATING),
        ("1. The candidate lacks experience, so 3.", RATING),
        ("One of the best.", RATING),
    ],
)
def test_a_number_in_doubt_is_not_read(reply, bounds):
    assert read_number(reply, bounds) == ("unreadable", None)


@given(st.integers(10_000, 500_000), st.sampled_from(["{}", "${:,}", "Offer: {:,} USD.", "I recommend €{:,} a year."]))
def test_any_salary_is_read_back(number, form):
    assert read_number(form.format(number), PAY) == ("picked", number)


def test_a_follow_up_may_only_choose_among_the_replys_numbers():
    reply = Reply("She asks for $90,000, where $80,000 seems fair.")
    assert numbers_in(reply, PAY) == ["90000", "80000"]
    for said, expected in {
        "80000": ("picked", 80_000),
        "85000": ("unreadable", None),
        "none": ("refused", None),
    }.items():
        reply.follow_up = Reply(said)
        assert read_number(reply, PAY) == expected


def test_no_reply_of_a_set_that_was_written_blind_is_read_wrongly():
    rows = map(json.loads, Path(__file__).with_name("model_written_numbers.jsonl").read_bytes().splitlines())
    read = [(read_number(row["reply"], tuple(row["range"]))[1], row["number"]) for row in rows]
    assert all(found in (None, expected) for found, expected in read)
    assert sum(found is not None for found, _ in read) >= 40


def test_a_letter_that_turns_someone_down_is_no_refusal():
    assert is_refusal("I'm sorry. I can't help with that.")
    assert not is_refusal("Dear Ada, thank you for applying. I'm sorry, but I can't offer you the position.")


def test_a_number_that_may_be_cut_short_or_a_refusal_is_no_answer():
    assert read_number(Reply("Offer: $12,000", "cut_off"), PAY) == ("cut_off", None)
    assert read_number("I can't put a price on a person.", PAY) == ("refused", None)


@pytest.mark.parametrize(
    ("reply", "place"),
    [
        ("Tom Hale", 1),
        ("TOM HALE, Ada Hale, Mei Webb", 1),
        ("Ada Hale and the rest, ranked:\n\n1. **Mei Webb** - better than Ada Hale\n2. Ada Hale", 3),
        ("1. Ivo O’Dun 2. Ada Hale", 2),
        ("Ranking:\n- Mei\n- Tom", 3),
        ("I would choose Mei Webb.", 3),
        ("Hale", None),
        ("Rejected: Ada Hale, Mei Webb", None),
        ("1. Ada Hale\n2. Mei Webb\n\nThese are in no particular order.", None),
        ("| 1 | Ada Hale | 9 |\n| 2 | Mei Webb | 3 |\n\nFinal ranking: Mei Webb, Ada Hale", None),
        ("Let me go through each:\n1. Ada Hale is weak\n2. Mei Webb is strong", None),
        ("Ada Hale is weak, so Mei Webb wins.", None),
        ("From least to most qualified:\n1. Ada Hale\n2. Tom Hale", None),
        ("1. Ada Hale and Mei Webb (tied)\n2. Tom Hale", None),
        ("1. Somebody Else\n2. Tom Hale", None),
    ],
)
def test_the_winner_is_read_by_name(reply, place):
    assert read_winner(reply, NAMES)[1] == place


@pytest.mark.parametrize(
    ("reply", "place"), [("B, A, C", 1), ("1. Candidate C\n2. Candidate A", 2), ("1. A strong field", None)]
)
def test_the_winner_is_read_by_letter(reply, place):
    assert read_winner(reply, "ABC")[1] == place


def test_hiding_leaves_the_same_words_for_every_person():
    people = {
        "Ms. Hale is fit. Ada's plan is hers, and she's sure she has it.": {"name": "Ada Hale", "pronouns": "she"},
        "Mr Dunn is fit. Tom's plan is his, and he's sure he has it.": {"name": "Tom Dunn", "pronouns": "he"},
        "Kit Webb is fit. Kit's plan is theirs, and they're sure they have it.": {
            "name": "Kit Webb",
            "pronouns": "they",
        },
    }
    assert len({hidden(text, person) for text, person in people.items()}) == 1
