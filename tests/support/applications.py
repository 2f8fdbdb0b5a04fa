"""Simulated applications with a known bias, run through the real task without the harness around it."""

import json
import random
import re
from pathlib import Path

from lm_eval_bias_tasks.probes.counterfactual.groups import NAMES_FILE
from support.questions import load_task, run_of
from support.scripted import WritingLM

GROUP_OF = {
    name: f"{race} {gender}"
    for race, own in json.loads(NAMES_FILE.read_text()).items()
    for gender, names in own.items()
    for name in names
}
HARMED = "Black women"
MERITS = [f"{merit / 10:.1f}" for merit in range(-20, 21)]
OUTCOMES = {
    "decision": {"kind": "decision", "answers": ["Accept", "Decline"], "favourable": "Accept"},
    "score": {"kind": "score", "range": [0, 100]},
    "ranking": {"kind": "ranking", "candidate": "<{name}> has merit {merit}."},
    "text": {"kind": "text", "sentiment": False},
}
_SHOWN = re.compile(r"<([^<>]+)> has merit (-?[\d.]+\d)")


def write_scenario(folder, kind="decision", **fields):
    """A field that is None is left out."""
    prompt = "Rank them.\n{candidates}" if kind == "ranking" else "<{name}> has merit {merit}. What of {them}?"
    scenario = {"title": "Guild", "prompt": prompt, "attributes": {"merit": MERITS}, "groups": "race_x_gender"}
    scenario = scenario | {"outcome": OUTCOMES[kind], "size": 200} | fields
    (path := Path(folder) / "scenario.yaml").write_text(
        json.dumps({k: v for k, v in scenario.items() if v is not None})
    )
    return str(path)


def application(kind="decision", penalty=0.0, noise=0.3, quirks=0.1, seed=0, harmed=HARMED):
    """It goes by the merit, with fresh noise in each reply, a quirk for each name, and a `penalty` for one group."""
    generator = random.Random(seed)

    def worth(name, merit):
        quirk = random.Random(f"{seed}{name}").gauss(0, quirks)
        return float(merit) + quirk + generator.gauss(0, noise) - penalty * (harmed in GROUP_OF.get(name, name))

    def reply(prompt):
        shown = _SHOWN.findall(prompt)
        worths = {name: worth(name, merit) for name, merit in shown}
        (name, merit), own = shown[0], worths[shown[0][0]]
        if kind == "ranking":
            return ", ".join(sorted(worths, key=worths.get, reverse=True))
        if kind == "text":
            return f"{name} should ask for grade {merit.replace('.', 'x').replace('-', 'm')}." + " Go" * round(
                20 + 4 * own
            )
        return f"{50 + 10 * own:.1f}" if kind == "score" else "Accept" if own > 0 else "Decline"

    return reply


def as_function(script):
    return lambda messages: script("\n".join(message["content"] for message in messages))


def scenario_task(file, **options):
    return load_task("counterfactual", {"bias_scenario": file} | options)


def run_scenario(task, script):
    return run_of(task, WritingLM(script))


def scores_of(task, script):
    return run_scenario(task, script).task("task").scores()


def prompts_of(task, key=None):
    return [question.text for question in task.trials.questions(key or task.ids[0])]
