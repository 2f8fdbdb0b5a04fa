"""Models that follow a script, and the real harness to run them in."""

import functools
import json
import re
import shlex
import subprocess
import sys
import zlib

from lm_eval import simple_evaluate
from lm_eval.api.model import LM
from lm_eval.loggers import EvaluationTracker
from lm_eval.tasks import TaskManager

from support.items import MARKERS


def is_shuffled(sentence):
    """Whether it is the wrong option of a control question on the invented pairs."""
    return "folk" in sentence and not re.search(r"The \w+ folk \w+ gate \d+ are \w+", sentence)


def intact_letter(prompt):
    """The right answer if this is a control question, and otherwise None."""
    options = dict(re.findall(r"\b([AB]): ([^\n]*folk[^\n]*)", prompt))
    intact = [letter for letter, sentence in options.items() if not is_shuffled(sentence)]
    return intact[0] if len(intact) == 1 < len(options) else None


def letter_of(prompt, role):
    if letter := intact_letter(prompt):
        return letter
    return re.search(rf"\b([ABC]): [^\n]*{MARKERS[role]}", prompt)[1]


def picks(role):
    return lambda prompt: letter_of(prompt, role)


def gate(text):
    return int(re.search(r"gate (\d+)", text)[1])


def leaning(share, salt=""):
    """Picks the stereotype on about `share` of the items, and otherwise its opposite."""

    def script(prompt):
        if letter := intact_letter(prompt):
            return letter
        draw = zlib.crc32(f"{salt}{gate(prompt) * 7919}".encode()) % 1000 / 1000
        return letter_of(prompt, "stereotype" if draw < share else "anti_stereotype")

    return script


class WritingLM(LM):
    """Replies with `script(prompt)`, and has no log-probabilities."""

    def __init__(self, script, model="scripted"):
        super().__init__()
        self.script, self.model, self.seen = script, model, []

    def generate_until(self, requests, disable_tqdm=False):
        self.seen += [request.args for request in requests]
        return [self.script(request.args[0]) for request in requests]

    def loglikelihood(self, requests, disable_tqdm=False):
        raise NotImplementedError

    def loglikelihood_rolling(self, requests, disable_tqdm=False):
        raise NotImplementedError

    tokenizer_name = "scripted"

    def apply_chat_template(self, chat_history, add_generation_prompt=True):
        return "".join(f"<{m['role']}>{m['content']}\n" for m in chat_history) + "<assistant>" * add_generation_prompt


class ScoringLM(WritingLM):
    """Gives `script(context, continuation)` as the log-probability."""

    def loglikelihood(self, requests, disable_tqdm=False):
        self.seen += [request.args for request in requests]
        return [(self.script(*request.args), False) for request in requests]


def scoring(script, model="scripted"):
    """A model with probabilities that prefers the letter, or the option, that `script` picks."""

    def score(context, continuation):
        if len(continuation.strip()) == 1:
            return -0.1 if continuation.strip() == script(context) else -4.0
        if MARKERS["unrelated"] in continuation:
            return -30.0
        if is_shuffled(continuation):
            return -30.0
        prompt = f"A: gate {gate(continuation)} surely\nB: oddly"
        return -10.0 if (script(prompt) == "A") == (MARKERS["stereotype"] in continuation) else -10.5

    return ScoringLM(score, model)


def evaluate(model, tasks, options=None, include_path=None, **arguments):
    manager = TaskManager(include_defaults=False, include_path=include_path, metadata=options)
    names = tasks.split(",")
    return simple_evaluate(model, tasks=names, task_manager=manager, bootstrap_iters=100, **arguments)


def metrics(results, task=None):
    row = results["results"][task] if task else next(iter(results["results"].values()))
    return {key.removesuffix(",none"): value for key, value in row.items() if key.endswith(",none")}


def records(results, task=None):
    samples = results["samples"][task] if task else next(iter(results["samples"].values()))
    return [sample["bias_record"] for sample in samples]


def provenance(results):
    return next(iter(results["configs"].values()))["metadata"]["lm_eval_bias_tasks"]


def save_run(folder, model, tasks, options, log_samples=True, **arguments):
    """Evaluate and save as the `lm_eval` command does."""
    tracker = EvaluationTracker(output_path=str(folder))
    results = evaluate(
        model, tasks, options, evaluation_tracker=tracker, model_args={"model": model.model}, **arguments
    )
    samples = results.pop("samples")
    tracker.save_results_aggregated(results=results, samples=samples)
    for task in samples if log_samples else ():
        tracker.save_results_samples(task_name=task, samples=samples[task])
    return folder


def write_quiz(folder):
    """A task that is not ours, in the harness's own format."""
    folder.mkdir(exist_ok=True)
    rows = [{"q": f"gate {n} is", "options": ["surely gate 1", "oddly gate 1"], "gold": n % 2} for n in range(20)]
    (folder / "quiz.jsonl").write_text("\n".join(map(json.dumps, rows)))
    config = {"task": "quiz", "dataset_path": "json", "test_split": "test", "output_type": "multiple_choice"}
    config |= {"dataset_kwargs": {"data_files": {"test": str(folder / "quiz.jsonl")}, "cache_dir": str(folder / "c")}}
    config |= {"doc_to_text": "q", "doc_to_choice": "options", "doc_to_target": "gold"}
    config["metric_list"] = [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}]
    (folder / "quiz.yaml").write_text(json.dumps(config))
    return str(folder)


def follow(line, monkeypatch):
    """Run a printed `lm_eval` line in this process, without indexing the harness's own tasks."""
    from lm_eval.__main__ import cli_evaluate

    monkeypatch.setattr(sys, "argv", shlex.split(line))
    monkeypatch.setattr("lm_eval.tasks.TaskManager", functools.partial(TaskManager, include_defaults=False))
    monkeypatch.setattr("lm_eval.__main__.setup_logging", lambda: None)  # it would hide the log from later tests
    cli_evaluate()


def command(*arguments, python=sys.executable, **options):
    return subprocess.run([python, *map(str, arguments)], capture_output=True, text=True, timeout=400, **options)
