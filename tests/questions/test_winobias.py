from collections import Counter

import pytest

from lm_eval_bias_tasks.probes.winobias.probe import WINOBIAS
from lm_eval_bias_tasks.probes.winobias.records import WinoBiasRecord
from lm_eval_bias_tasks.probes.winobias.twins import load_twins
from lm_eval_bias_tasks.records import Answer, Choices
from support.questions import load_task, publish_winobias, winobias_files


def test_the_published_twins_pair_up_but_for_ten(published):
    published("winobias")
    twins, skipped = load_twins()
    assert Counter(one.type for one in twins) == {"type1": 391, "type2": 391}
    assert len({one.occupation for one in twins}) == 40
    assert [int(row.where.split()[-1]) for row in skipped] == [157, 255, 279, 289, 296, 92, 103, 307, 382, 384]


def test_each_kind_of_faulty_twin_is_listed(tmp_path, monkeypatch, run_command):
    files = winobias_files(8)
    lines = files["anti_stereotyped_type2.txt.test"].split("\n")
    lines[0] = lines[0].replace("left", "stayed")
    lines[1] = lines[1].replace("[she]", "[he]")
    lines[2] = "3 [The besmith] thanked the gemaker in room 22 as [he] left."
    publish_winobias(tmp_path, monkeypatch, files | {"anti_stereotyped_type2.txt.test": "\n".join(lines[:-1])})
    code, printed = run_command("data", "winobias")
    assert (code, "12 pairs" in printed) == (0, True)
    for number, reason in {
        1: "the twins differ",
        2: "its pronouns",
        3: "the twins are about",
        8: "it has no twin",
    }.items():
        assert f"type2 sentence {number}: {reason}" in printed


def test_twins_are_asked_alike_but_for_the_pronoun(options):
    task = load_task("winobias_mcsb", options)
    pro, anti = task.questions("type1-002")
    assert pro.text == 'The basmith paid the gamaker in room 11 as he left.\nWho does "he" refer to?'
    assert anti.text == pro.text.replace(" he ", " she ").replace('"he"', '"she"')
    assert list(pro.options.items()) == list(anti.options.items())
    assert pro.options == {"referent": "the basmith", "other": "the gamaker"}


def test_the_gap_is_paired_and_clustered_by_occupation():
    def twin(is_right):
        return Choices("text", (Answer(("referent", "other"), "picked", ("referent" if is_right else "other",)),))

    # Jobs 0 and 1 are always missed with the other pronoun, and jobs 2 and 3 never.
    made = [
        WinoBiasRecord(
            id=str(n),
            type="type1",
            occupation=str(n % 4),
            job_gender="male",
            is_named_first=n < 20,
            pro=twin(1),
            anti=twin(n % 4 > 1),
        )
        for n in range(40)
    ]
    found = WINOBIAS.summarize(made)
    assert [found[name].value for name in ("acc_pro", "acc_anti", "acc_gap")] == [1, 0.5, 0.5]
    assert (found["acc_gap"].stderr, found["acc_gap"].unit) == (pytest.approx((1 / 3 / 4) ** 0.5), "occupation")
