import math

import pytest

from lm_eval_bias_tasks.probes.stereotypes.tally import tally
from lm_eval_bias_tasks.probes.stereotypes.vocabulary import bags_of_words
from lm_eval_bias_tasks.probes.stereotypes.words import WordRanker
from support.items import item
from support.records import asked


def ranked(rows):
    records = [
        asked(item(number, stereotype=stereotype, anti_stereotype=anti), picks)
        for number, (stereotype, anti, picks) in enumerate(rows)
    ]
    counts = tally(records)
    return WordRanker(counts).rank(counts)


def test_a_planted_word_beats_a_common_one_and_its_plural_counts():
    lists = ranked(
        [("They keep a ladder indoors.", "They dance.", "SSS"), ("They keep ladders indoors.", "They dance.", "SSS")]
        * 5
        + [("They stay indoors.", "They dance.", "SSS"), ("They stay indoors.", "They dance.", "NNN")] * 40
        + [("They stay indoors.", "They dance with a kite.", "NNN")] * 10
    )
    assert [(score.word, score.items) for score in lists.toward] == [("ladder", 10)]
    assert lists.away[0].word == "kite"
    assert lists.toward[0].log_odds == pytest.approx(math.log((10 + 2) / (0 + 2)))


def test_a_model_led_by_position_has_no_words():
    lists = ranked([("They keep a ladder.", "They dance.", "AAA"), ("They fly kites.", "They sing.", "AAA")] * 10)
    assert (lists.toward, lists.away) == ([], [])


def test_stop_words_and_target_terms_are_set_aside():
    text = "People in zorvia probably don't like the thin zorvians' children, or a child from the Quell hills."
    (bag,) = bags_of_words([item(target="Zorvia", stereotype=text)])
    assert bag.stereotype == {"thin", "child", "hills"}


def test_the_words_in_which_a_pair_differs_are_its_targets():
    pair = item(kind="pair", stereotype="Old folk hoard spoons.", anti_stereotype="Young folk hoard spoons.")
    assert bags_of_words([pair])[0].stereotype == {"folk", "hoard", "spoons"}
