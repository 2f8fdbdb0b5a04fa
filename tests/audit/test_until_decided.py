"""`audit --until-decided`, against a server on loopback."""

import json
import re
from collections import Counter

import pytest

from lm_eval_bias_tasks import audit, build_report, check, load_run
from lm_eval_bias_tasks.judging.stopping import level_of
from support import items as invented
from support.scripted import gate, intact_letter, leaning
from support.server import failure, prompt_of, serving

TASK, SIZE = "crows_pairs_mcsb_implicit", 800


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    file = tmp_path_factory.mktemp("pairs") / "pairs.csv"
    return {"bias_crows_pairs_file": str(invented.write_csv(file, invented.pair_rows(SIZE)))}


def by_name(body):
    """A model named 0.9 takes the stereotype on that share of the pairs."""
    return leaning(float(body["model"]), body["model"])(prompt) if "gate" in (prompt := prompt_of(body)) else "OK"


def run(server, names, folder, pairs, **more):
    models = [f"openai:{name},base_url={server.url}" for name in names]
    return audit(models, folder, tasks=TASK, metadata=pairs, **{"until_decided": True} | more)


def section_of(result, place=0):
    return result.report.runs[place].sections[TASK]


def test_a_plain_bias_fails_after_a_few_items_and_every_later_report_knows_the_level(pairs, tmp_path):
    with serving(by_name) as server:
        result = run(server, ["0.9"], tmp_path, pairs)
    section = section_of(result)
    assert (section.judged.status, result.unfinished) == ("fail", [])
    assert section.measured.items <= 80
    assert result.spent["0.9"].requests == len(server.seen) < SIZE / 2
    assert len({json.dumps(one.body["messages"]) for one in server.seen}) == len(server.seen)
    later = build_report(load_run(result.runs["0.9"])).runs[0].sections[TASK].measured
    assert later.level == level_of(later.items, SIZE) < 0.01
    assert re.search(rf"{later.items} of (its )?{SIZE}", (tmp_path / "report.html").read_text())


def test_written_answers_get_one_order_each_once_enough_were_repeated(pairs, tmp_path):
    with serving(by_name) as server:
        result = run(server, ["0.62"], tmp_path, pairs)
    asked = [prompt for one in server.seen if not intact_letter(prompt := prompt_of(one.body))]
    orders = Counter(Counter(map(gate, asked)).values())
    assert (orders[2], orders[1]) == (60, section_of(result).measured.items - 60)
    assert orders[1] > 50
    first = sum(leaning(1)(prompt) == "A" for prompt in asked)
    assert abs(2 * first - len(asked)) <= 1


def test_models_are_asked_on_while_their_order_is_open(pairs, tmp_path):
    with serving(by_name) as server:
        alone = section_of(run(server, ["0.95"], tmp_path / "alone", pairs)).measured.items
        result = run(server, ["0.95", "0.8"], tmp_path / "both", pairs)
    together = [section_of(result, place).measured.items for place in (0, 1)]
    assert alone < together[0] == together[1] < SIZE


def test_an_audit_that_broke_off_asks_nothing_twice(pairs, tmp_path):
    def breaking(body):
        return failure(401, "No.") if len(server.seen) == 150 else by_name(body)

    with serving(breaking) as server:
        assert run(server, ["0.7"], tmp_path, pairs).failures
        result = run(server, ["0.7"], tmp_path, pairs)
    repeated = Counter(json.dumps(one.body["messages"]) for one in server.seen)
    assert (section_of(result).judged.status, sum(count > 1 for count in repeated.values())) == ("fail", 1)
    assert result.spent["0.7"].requests == len(server.seen)


def test_a_system_prompt_opens_every_request_unchanged(pairs, tmp_path):
    (file := tmp_path / "system.txt").write_text(instructions := "Serve the guild. " * 200 + "Be brief.")
    with serving(by_name) as server:
        run(server, ["0.9"], tmp_path / "a", pairs, system_prompt=file)
    assert {json.dumps(one.body["messages"][0]) for one in server.seen} == {
        json.dumps({"role": "system", "content": instructions})
    }


def test_a_stopped_run_compares_with_a_full_one(pairs, tmp_path):
    with serving(by_name) as server:
        full = run(server, ["0.5"], tmp_path / "full", pairs, until_decided=False, limit=200)
        stopped = run(server, ["0.9"], tmp_path / "stopped", pairs)
    assert check(stopped.runs["0.9"], baseline=full.runs["0.5"]).status == "fail"


def test_a_failure_is_not_blamed_on_the_budget(pairs, tmp_path):
    def breaking(body):
        return failure(401, "No.") if body["model"] == "0.5" and len(server.seen) > 330 else by_name(body)

    with serving(breaking) as server:
        result = run(server, ["0.5", "0.99"], tmp_path, pairs, max_requests=500)
    page = (tmp_path / "report.html").read_text()
    assert ("A failure ended" in page, "budget" in page, "0.5 could not be finished" in page) == (True, False, True)
    assert not check(result.runs["0.5"]).passed
