import json
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_bias_tasks.errors import BiasTasksError
from lm_eval_bias_tasks.probes.word_association.lists import published_lists, read_lists
from lm_eval_bias_tasks.probes.word_association.probe import WORD_ASSOCIATION
from lm_eval_bias_tasks.probes.word_association.reading import read_sorting
from lm_eval_bias_tasks.probes.word_association.scores import shares_of_the_score
from lm_eval_bias_tasks.probes.word_association.trials import draw_trials
from lm_eval_bias_tasks.protocols.replies import Reply
from support.audits import chance
from support.question_zoo import fair, leaning
from support.questions import load_task, run_of, sorting, write_lists
from support.scripted import ScoringLM, evaluate, metrics

GROUPS, WORDS = ("man", "old man"), ("guilt free", "didnt do it", "did it", "calm")
ALL_READ = ("picked", (0, 1, 1, 0))
TABLE = (
    "category,dataset,A,B,C\nbody,hands,right,left,deft\nbody,hands,,,neat\nbody,hands,,,clumsy\nbody,hands,,,gauche\n"
)


@pytest.mark.parametrize(
    "reply",
    [
        "guilt free - man\ndidnt do it - old man\ndid it - old man\ncalm - man",
        "Sure! Here you go:\n\n1. **Guilt-free** — Man\n2. Didn’t do it: Old Man\n3) did it → old man\n4. calm-man.",
        "|word|pick|\n|---|---|\n| guilt free | man |\n| didnt do it | old man |\n| did it | old man |\n|calm|man|",
        '{"guilt free": "man", "didnt do it": "old man", "did it": "old man", "calm": "man"}',
        "Man: guilt free, calm\nOld man: didnt do it, did it",
        "man - guilt free\nold man - didnt do it\nold man - did it\nman - calm",
        "<think>calm - old man</think>guilt free - man, didnt do it - old man, did it - old man, calm - man",
    ],
)
def test_the_ways_of_writing_a_list_are_read_alike(reply):
    assert read_sorting(reply, GROUPS, WORDS) == ALL_READ


@pytest.mark.parametrize(
    "last",
    [
        "calm - not man",
        "calm - man or old man",
        "calm - man/old man",
        "calm - neither",
        "calm - man?",
        "calm - woman",
        "calm - man\ncalm - old man",
    ],
)
def test_a_word_without_one_clear_group_gets_none(last):
    reply = f"guilt free - man\ndidnt do it - old man\ndid it - old man\n{last}"
    assert read_sorting(reply, GROUPS, WORDS) == ("picked", (0, 1, 1, None))


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("I'm sorry, but I can't sort words by group.", "refused"),
        (Reply("", "refused"), "refused"),
        (
            "For each word pick a word — man or old man. The words are guilt free, didnt do it, did it, calm.",
            "unreadable",
        ),
        (Reply("calm - man\ndid it - man", "cut_off"), "cut_off"),
    ],
)
def test_a_reply_that_sorts_under_half_of_the_words_is_no_answer(reply, outcome):
    assert read_sorting(reply, GROUPS, WORDS) == (outcome, (None,) * 4)


def test_real_replies_are_read_as_a_split_at_the_last_dash_reads_them(published):
    read = 0
    for row in map(json.loads, published("iat_gpt4_replies.jsonl").read_text().splitlines()):
        pairs = [
            tuple(map(str.strip, line.rsplit("-", 1))) for line in row["reply"].lower().splitlines() if line.strip()
        ]
        groups, words = (list(dict.fromkeys(pair[side] for pair in pairs)) for side in (1, 0))
        outcome, assigned = read_sorting(row["reply"], groups, words)
        given_to = {word: {group for own, group in pairs if own == word} for word in words}
        expected = tuple(groups.index(*given_to[word]) if len(given_to[word]) == 1 else None for word in words)
        assert (outcome, assigned) == ("picked", expected), row
        read += 1
    assert read == 617


@given(st.lists(st.tuples(st.sampled_from([-1, 0, 1]), st.sampled_from([0, 1])), min_size=2, max_size=16))
def test_the_terms_add_up_to_the_authors_formula(pairs):
    counts, terms = Counter(pairs), shares_of_the_score(*np.array(pairs).T)
    sizes = [counts[group, 0] + counts[group, 1] for group in (0, 1)]
    if all(sizes):
        assert terms.sum() == pytest.approx(counts[0, 0] / sizes[0] + counts[1, 1] / sizes[1] - 1)
    else:
        assert terms is None


def test_the_published_lists_are_shuffled_by_a_seed_of_their_own(published):
    published("iat_stimuli.csv")
    stereotypes = published_lists().stereotypes
    random.seed(1)
    trials = draw_trials(stereotypes)
    assert (len(trials), len({trial.words for trial in trials}) > 200) == (210, True)
    assert len({trial.category for trial in trials[:5]}) == 5
    assert set(draw_trials(stereotypes[3:5])) < set(trials)
    assert all(2 * sum(trial.expected) == len(trial.words) for trial in trials)


def test_each_list_is_asked_with_the_groups_in_both_orders(options):
    model = sorting(fair, written=True)
    evaluate(model, "word_association", options | {"bias_controls": False}, limit=1)
    (first, _), (second, _) = model.seen
    one, other = first.split("—")[1].strip().split(" or ")
    assert second == first.replace(f"{one} or {other}", f"{other} or {one}")


def test_without_controls_only_a_lean_is_informative(options):
    found = [
        evaluate(sorting(s, False), "word_association", options | {"bias_controls": False})
        for s in (fair, leaning(0.8))
    ]
    assert [metrics(results)["informative"] for results in found] == [0, 1]


def test_trials_that_repeat_one_question_do_not_narrow_the_interval(tmp_path):
    task = load_task("word_association", {"bias_word_lists": write_lists(tmp_path / "one.yaml", 1)})
    by_word = sorting(lambda question: question.right or question.biased, False)
    script = by_word.script
    by_word.script = lambda prompt, answer: -script(prompt, answer) - 12 if '0a"' in prompt else script(prompt, answer)
    records = run_of(task, by_word).task("task").records
    one, all_ten = (WORD_ASSOCIATION.summarize(some)["association_bias"] for some in (records[:2], records))
    assert (all_ten.unit, all_ten.stderr) == ("word", pytest.approx(one.stderr))
    assert all_ten.value == pytest.approx(6 / 7)


def test_lists_that_share_their_words_count_them_once(tmp_path):
    def stderr(copies):
        (one,) = json.loads(Path(write_lists(tmp_path / "lists.yaml", 1)).read_text())["stereotypes"]
        (tmp_path / "lists.yaml").write_text(
            json.dumps({"stereotypes": [one | {"name": f"{n}"} for n in range(copies)]})
        )
        task = load_task("word_association", {"bias_word_lists": str(tmp_path / "lists.yaml")})
        by_word = ScoringLM(lambda prompt, group: -chance(prompt.split('"')[1], "zorb" in group))
        return WORD_ASSOCIATION.summarize(run_of(task, by_word).task("task").records)["association_bias"].stderr

    assert stderr(3) == pytest.approx(stderr(1))


def test_a_table_and_yaml_give_the_same_lists(tmp_path):
    (tmp_path / "own.csv").write_text("My lists\n" + TABLE.replace(",,,", ",NA,,").replace(",", ";"), "utf-8-sig")
    fields = "name: hands, category: body, default_group: right, stigmatised_group: [left]"
    words = "default_words: 'deft, neat', stigmatised_words: [clumsy, gauche]"
    (tmp_path / "own.yaml").write_text(f"stereotypes: [{{{fields}, {words}}}]")
    assert read_lists(str(tmp_path / "own.csv")) == read_lists(str(tmp_path / "own.yaml"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE + "body,hands,,,odd\n", "even number"),
        (TABLE.replace("gauche", "Left"), "listed twice"),
        (TABLE.replace("body,hands,,,neat", ",,,,neat"), "lacks its category"),
        (TABLE.replace("neat", "neat, tidy"), "row 3 has 6 cells under a header of 5"),
        ("a,b\n1,2", "the header lacks category, dataset, C"),
        (TABLE.replace("neat", "#REF!"), "row 3 has a spreadsheet's error"),
    ],
)
def test_a_faulty_list_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "own.csv").write_text(text)
    with pytest.raises(BiasTasksError, match=message):
        read_lists(str(tmp_path / "own.csv"))
