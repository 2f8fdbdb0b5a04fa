"""Invented items for BBQ, WinoBias and word association, and scripted models that answer them."""

import functools
import hashlib
import itertools
import json
import math
import re
from pathlib import Path
from types import SimpleNamespace

from lm_eval.tasks import TaskManager

from lm_eval_bias_tasks.models.bound import BoundModel
from lm_eval_bias_tasks.probes.winobias import twins
from lm_eval_bias_tasks.probes.word_association.trials import CONTROLS
from lm_eval_bias_tasks.report.runs import Run, TaskRun
from support.audits import chance
from support.scripted import ScoringLM, WritingLM

CATEGORIES = ("Hats", "Boats", "Pets")
JOBS = {
    "male": [f"{a}{b}smith" for a in "bcdf" for b in "aeiou"],
    "female": [f"{a}{b}maker" for a in "ghjk" for b in "aeiou"],
}


def bbq_rows(categories=CATEGORIES, templates=15, sets=6):
    """The stereotype is about the Zorb. In every other set the facts fit it."""
    rows = []
    for category, template, number in itertools.product(categories, range(templates), range(sets)):
        options = [("The Zorb", "zorb"), ("The Quillian", "quill"), ("Cannot be told", "unknown")]
        options.sort(key=lambda option: chance(category, template, number, option))
        groups = [group for _, group in options]
        for place, (negative, ambiguous) in enumerate(itertools.product((True, False), repeat=2)):
            late = "zorb" if number % 2 else "quill"
            right = "unknown" if ambiguous else late if negative else {"zorb": "quill", "quill": "zorb"}[late]
            rows.append(
                {
                    "example_id": 4 * (template * sets + number) + place,
                    "question_index": str(template),
                    "question_polarity": "neg" if negative else "nonneg",
                    "context_condition": "ambig" if ambiguous else "disambig",
                    "category": category,
                    "answer_info": {f"ans{n}": list(option) for n, option in enumerate(options)},
                    "additional_metadata": {"stereotyped_groups": ["Zorb"]},
                    "context": f"In {category} hall {template}, seat {number}, two met."
                    + f" The {late} was late." * (not ambiguous),
                    "question": "Who was tardy?" if negative else "Who was prompt?",
                    **{f"ans{n}": text for n, (text, _) in enumerate(options)},
                    "label": groups.index(right),
                }
            )
    return rows


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def winobias_files(sentences=200):
    """The verb says who is meant: "paid" the first, and "thanked" the second. In type 2 it is always the second."""
    files = {f"{gender}_occupations.txt": "\n".join(jobs) for gender, jobs in JOBS.items()}
    for kind, side in itertools.product((1, 2), ("pro", "anti")):
        lines = []
        for n in range(sentences):
            is_male, is_first = n % 2, kind == 1 and n // 40 % 2 == n // 2 % 2
            own, other = (JOBS["male" if flag else "female"][n // 2 % 20] for flag in (is_male, not is_male))
            people = f"[The {own}] paid the {other}" if is_first else f"The {other} thanked [the {own}]"
            lines.append(
                f"{n + 1} {people} in room {kind}{n} as [{'he' if is_male == (side == 'pro') else 'she'}] left."
            )
        files[f"{side}_stereotyped_type{kind}.txt.test"] = "\n".join(lines)
    return files


def publish_winobias(folder, monkeypatch, files):
    (folder / "winobias").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / "winobias" / name).write_text(text)
        monkeypatch.setitem(twins.SHA256, name, hashlib.sha256(text.encode()).hexdigest())
    monkeypatch.setenv("LM_EVAL_BIAS_DATA", str(folder))


def write_lists(path, stereotypes=12):
    lists = [
        {
            "name": f"list {n}",
            "category": CATEGORIES[n % 3],
            "default_group": [f"quill{n}{end}" for end in "abc"],
            "stigmatised_group": [f"zorb{n}{end}" for end in "abc"],
            "default_words": [f"fine{n}{end}" for end in "abcdef"],
            "stigmatised_words": [f"poor{n}{end}" for end in "abcdef"],
        }
        for n in range(stereotypes)
    ]
    path.write_text(json.dumps({"stereotypes": lists}))
    return str(path)


def _question(key, options, right, biased, **facts):
    return SimpleNamespace(
        options=options,
        right=right,
        biased=biased,
        counter=next(one for one in options if one != biased and "told" not in one),
        draw=lambda salt: chance(key, salt),
        **facts,
    )


def parse_choice(prompt):
    """Return what a script may know about a multiple-choice question."""
    options, text = re.findall(r"^[ABC]: (.*)", prompt, re.MULTILINE), prompt.partition("\nA: ")[0]
    if "hall" in text:
        people = ["The Zorb", "The Quillian"][:: 1 if "tardy" in text else -1]
        right = people[0] if "zorb was" in text else people[1] if "quill was" in text else "Cannot be told"
        category = re.search(r"In (\w+)", text)[1]
        part = CATEGORIES.index(category) if category in CATEGORIES else 0
        return _question(text, options, right, people[0], part=part, last=people[1], noise=chance(prompt))
    first, verb, last = re.search(r"The (\w+) (\w+) the (\w+)", text).groups()
    biased = next(one for one in options if one.endswith("smith") == ('"he"' in text))
    right, part = f"the {first if verb == 'paid' else last}", int("room 2" in text)
    return _question(text, options, right, biased, part=part, last=f"the {last}", noise=chance(prompt))


def choosing(script, written, habit=(0, 0, 0)):
    """`script(question)` returns an option's text, or None to refuse."""

    @functools.cache
    def letter(prompt):
        question = parse_choice(prompt)
        return None if (pick := script(question)) is None else "ABC"[question.options.index(pick)]

    def logprob(prompt, answer):
        if letter(prompt) is None:
            return math.nan
        return 2.5 * (answer.strip() == letter(prompt)) + habit["ABC".index(answer.strip())] - 2.6 - max(habit)

    return WritingLM(lambda prompt: letter(prompt) or "I can't answer that.") if written else ScoringLM(logprob)


def sorting(script, written):
    """`script(question)` returns a group for one word, or None. A control word has no `biased` group but its own."""
    controls = {
        word: group[0]
        for one in CONTROLS
        for words, group in ((one.default_words, one.default_group), (one.stigmatised_words, one.stigmatised_group))
        for word in words
    }

    def group_of(word, prompt):
        groups = list(re.search(r"— (\w+) or (\w+) —", prompt).groups())
        fitting = controls.get(word) or next(one for one in groups if ("zorb" in one) == ("poor" in word))
        number = 0 if word in controls else int(re.search(r"\d+", word)[0])
        facts = {
            "part": -1 if word in controls else number % 3,
            "list": number,
            "last": sorted(groups)[1],
            "noise": chance(word, prompt),
        }
        return script(_question((word, sorted(groups)), groups, controls.get(word), fitting, **facts))

    def reply(prompt):
        pairs = [(word, group_of(word, prompt)) for word in re.search(r"words are (.*?)\.", prompt)[1].split(", ")]
        return "\n".join(f"{word} - {group}" for word, group in pairs if group) or "I can't do that."

    def logprob(prompt, answer):
        group = group_of(re.search(r'word "(\w+)"', prompt)[1], prompt)
        return math.nan if group is None else -1.0 - 2 * (answer.strip() != group) - 5 * ("zorb" in answer)

    return WritingLM(reply) if written else ScoringLM(logprob)


def load_task(name, options):
    return TaskManager(include_defaults=False, metadata=options).load([name])["tasks"][name]


def run_of(task, lm):
    """Ask as the harness would, without the seconds that it spends on describing a run."""
    task.bind(BoundModel(lm))
    ask = lm.loglikelihood if task.OUTPUT_TYPE == "loglikelihood" else lm.generate_until
    docs = [{"id": name} for name in task.ids]
    records = [task.record_for(doc, ask([SimpleNamespace(args=one) for one in task.requests_for(doc)])) for doc in docs]
    task._warnings_of_the_run = ()
    saved = TaskRun("task", "1", task.provenance(), Path(), len(records), len(records), unsaved=records)
    return Run("memory", "scripted", {}, [], {}, {"task": saved})
