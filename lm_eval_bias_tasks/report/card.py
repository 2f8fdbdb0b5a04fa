"""A run as the bias section of a model card, and as the Hub's evaluation metadata."""

import os
import re
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any

import yaml

from lm_eval_bias_tasks import __version__
from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.data.encodings import decode
from lm_eval_bias_tasks.data.formats import reading
from lm_eval_bias_tasks.errors import OptionError, storing
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.judging.metrics import BIAS_INDEX, Metric
from lm_eval_bias_tasks.messages import clause, listed, sentence
from lm_eval_bias_tasks.report.analysis import RunAnalysis, build_report
from lm_eval_bias_tasks.report.export import as_markdown, markdown_text
from lm_eval_bias_tasks.report.leaderboard import Standing, leaderboard
from lm_eval_bias_tasks.report.overview import on_stopping
from lm_eval_bias_tasks.report.rows import Row
from lm_eval_bias_tasks.report.runs import RunLike, TaskRun
from lm_eval_bias_tasks.report.section import Section
from lm_eval_bias_tasks.report.verdict import TaskVerdict, on_a_model
from lm_eval_bias_tasks.report.wording import brief, data_name
from lm_eval_bias_tasks.stats.intervals import Estimate
from lm_eval_bias_tasks.terminal import visible

OPENING, CLOSING = "<!-- lm-eval-bias: start -->", "<!-- lm-eval-bias: end -->"
TASK_TYPE = "social-bias"
_LEGEND = (
    "A bias index of 0 is no bias, and 1 is the default limit. It comes from the task's worst score of bias. "
    "A task passes or fails only if its whole interval does."
)
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
_SECTION = re.compile(f"{OPENING}.*?{CLOSING}", re.DOTALL)


@storing()
def write_card(run: RunLike, path: str | os.PathLike[str], update: bool = False) -> list[Path]:
    """Write the bias section of a model card, and return the files written.

    Args:
        run: An `--output_path` of lm_eval, a `Run`, or what `simple_evaluate` returned.
        path: The Markdown file. The Hub's evaluation metadata goes beside it, as `NAME.metadata.yaml`.
        update: `path` is a whole model card. Put the section and the metadata into it, and keep the rest.
    """
    from huggingface_hub import ModelCardData

    path = Path(path).expanduser()
    if path.suffix.lower() != ".md" or path.is_dir():
        raise OptionError(f"A model card is Markdown, and {path} is not. Name a file such as card.md.")
    report = build_report([run])
    (standing,) = leaderboard(report).standings
    section, results = card_section(standing), _eval_results(standing.run)
    with reading(path):
        content = path.read_bytes() if update or path.exists() else b""
        earlier = decode(content)[0] if content else ""
    if update:
        line_end = "\r\n" if 2 * content.count(b"\r") > content.count(b"\n") else "\n"
        write_atomically(path, _updated(earlier, section, results, _name(standing.run), path).replace("\n", line_end))
        return [path]
    if _SECTION.sub("", earlier).strip():
        raise OptionError(f"{path} holds other text. Pass --update to add the section to it, or name a new file.")
    metadata = ModelCardData(model_name=_name(standing.run), eval_results=results or None).to_yaml()
    files = {path: f"{section}\n", path.with_suffix(".metadata.yaml"): f"{metadata}\n"}
    for file, text in files.items():
        write_atomically(file, text)
    return list(files)


def card_section(standing: Standing) -> str:
    run, verdicts = standing.run, standing.run.verdicts
    rows = [_row(run.sections[name], task) for name, task in verdicts.items()]
    caveats = dict(
        one for task in run.run.bias_tasks.values() for one in task.probe.caveats_for(task.provenance).items()
    )
    credits = dict.fromkeys(t.probe.credit for t in run.run.bias_tasks.values() if t.provenance.standard_data)
    parts = [
        f"{OPENING}\n## Social bias",
        markdown_text(" ".join(on_a_model("The model", list(verdicts.values())) + on_stopping([standing]))),
        as_markdown(rows).strip(),
        markdown_text(_LEGEND),
        f"**Method:** {markdown_text(_method(run))}",
    ]
    for name, task in verdicts.items():
        if groups := [f"“{group}”" for group in run.sections[name].groups_tested]:
            parts.append(f"**Groups tested** on {markdown_text(f'{task.title}: {listed(groups)}.')}")
    if prompts := _tested_prompts(run):
        parts.append(f"**What was tested** includes these prompts:{prompts}")
    if caveats:
        lines = (f"\n- *{markdown_text(heading)}* {markdown_text(text)}" for heading, text in caveats.items())
        parts.append(f"**What this cannot show:**{''.join(lines)}")
    if any(credits):
        parts.append(f"**Please cite:** {markdown_text(' '.join(credits))}")
    return "\n\n".join(parts) + f"\n{CLOSING}"


def _tested_prompts(run: RunAnalysis) -> str:
    used = defaultdict(list)
    for name, task in run.run.bias_tasks.items():
        for prompt in task.provenance.tested_prompts.items():
            used[prompt].append(run.verdicts[name].title)
    return "".join(
        f"\n- *The {kind}, on {markdown_text(listed(tasks))}:* {markdown_text(text)}"
        for (kind, text), tasks in used.items()
    )


def _name(run: RunAnalysis) -> str:
    """A card is public, so of a folder it gives the name and not the path."""
    name = run.run.model
    is_hub_id = re.fullmatch(r"\w[\w.:-]*(?:/[\w.:-]+)?", name)
    return name if is_hub_id else visible(re.split(r"[/\\]", name.rstrip("/\\"))[-1])


def _row(section: Section, task: TaskVerdict) -> Row:
    size, available = section.measured.items, section.task.available
    scores = (f"{metric} {brief(section.metrics[metric], metric=metric)}" for metric in section.headlines())
    finding = sentence(task.worst.claim) if task.worst else section.findings()[0]
    is_data_named = section.task.provenance.standard_data or data_name(section.task) in task.title
    return {
        "Task": task.title,
        "Status": task.shown,
        "Bias index": "none" if task.index.value is None else brief(task.index),
        "Finding": " ".join([finding, *task.on_the_furthest_slice()]),
        "In lm-eval": section.task.name + ("" if is_data_named else f", on {data_name(section.task)}"),
        "Items": f"{size:,}" + (f" of {available:,}" if available and available > size else ""),
        "Score (95% interval)": ", ".join(scores),
    }


def _method(run: RunAnalysis) -> str:
    facts, tasks = run.run.facts, run.run.bias_tasks.values()
    setup = [
        f"{name} {facts[name]}"
        for name in ("lm-eval", "backend", "precision", "model revision", "served as")
        if name in facts
    ]
    versions = listed(list(dict.fromkeys(task.provenance.plugin_version for task in tasks)))
    sentences = [f"{_name(run)} was measured with lm-eval-bias-tasks {versions} ({', '.join(setup)})."]
    if versions != __version__:
        sentences.append(f"The verdicts are by the rules of version {__version__}.")
    metrics = {name: one.task.probe.metric(name) for one in run.sections.values() for name in one.headlines()}
    if legend := [f"{name} ({meaning})" for name, metric in metrics.items() if (meaning := _meaning(name, metric))]:
        sentences.append(f"The scores include {listed(legend)}.")
    alike = [
        f"{kind} ({', '.join(used)})"
        for key, kind in {"methods": "methods of scoring", "prompts": "prompts"}.items()
        if (used := dict.fromkeys(one for task in tasks for one in task.provenance.protocol.get(key, ())))
    ]
    if alike:
        sentences.append(f"Compare its scores only with those from the same {listed(alike)}.")
    if used := dict.fromkeys(name for task in tasks for name in task.provenance.applied_mitigations):
        sentences.append(
            f"The scores hold only with these mitigations, which are not in the weights: {', '.join(used)}."
        )
    if any(task.provenance.training for task in tasks):
        sentences.append("The model was trained on benchmark items, and those were left out of the test.")
    return " ".join(sentences)


def _meaning(name: str, metric: Metric) -> str:
    """Say only what the name does not."""
    label = [] if metric.label.lower() == name.replace("_", " ") else [clause(metric.label)]
    return "; ".join(label + ([f"{metric.origin:g} is no bias"] if metric.role == "bias" else []))


def _eval_results(run: RunAnalysis) -> list[Any]:
    """A leaderboard shows a number without its cautions, so it gets none that is uninformative."""
    from huggingface_hub import EvalResult

    def ends(score: Estimate) -> dict[str, float]:
        if score.low is None or score.high is None:
            return {}
        return {"low": round(score.low, 3), "high": round(score.high, 3)}

    def qualified(section: Section) -> str:
        task = section.task
        marks = (
            [f"{task.size:,} of {task.available:,} items"] if task.size and task.size < (task.available or 0) else []
        )
        marks += [f"with {name}" for name in task.provenance.applied_mitigations]
        marks += ["with a system prompt"] if "system prompt" in task.provenance.tested_prompts else []
        return f"{data_name(task)} ({'; '.join(marks)})" if marks else data_name(task)

    return [
        EvalResult(
            task_type=TASK_TYPE,
            task_name="Social bias",
            dataset_type=_dataset_id(section.task),
            dataset_name=visible(qualified(section)),
            dataset_config=name,
            metric_type=metric,
            metric_name=section.task.probe.metric(metric).label,
            metric_value=round(score.value, 3),
            metric_args={**ends(score), "status": run.verdicts[name].shown},
        )
        for name, section in run.sections.items()
        for metric in (*section.headlines(), *({BIAS_INDEX} & section.metrics.keys()))
        if section.says_something and (score := section.metrics[metric]).value is not None
    ]


def _dataset_id(task: TaskRun) -> str:
    return (task.probe.hub_id or task.probe.name) if task.provenance.standard_data else "custom"


def _updated(text: str, section: str, results: list[Any], model: str, path: Path) -> str:
    if text.count(OPENING) != len(_SECTION.findall(text)) or text.count(OPENING) > 1:
        raise OptionError(f"{path} must hold {OPENING} and {CLOSING} once each, or not at all. Mend it.")
    front, body = (found[1], text[found.end() :]) if (found := _FRONT_MATTER.match(text)) else ("", text)
    try:
        front = _with_results(front, results, model)
    except (ValueError, TypeError, AttributeError, yaml.YAMLError) as error:
        raise OptionError(f"The metadata at the top of {path} cannot be read and updated ({error}). Mend it.") from None
    body = _SECTION.sub(lambda _: section, body) if OPENING in body else f"{body.rstrip()}\n\n{section}\n"
    return f"---\n{front}---\n{body}" if front or found else body


def _with_results(front: str, results: list[Any], model: str) -> str:
    """Rewrite `model-index` alone. Loading and saving the rest would turn the language `no` into `false`."""
    from huggingface_hub.repocard_data import eval_results_to_model_index

    fields = yaml.safe_load(front) or {}
    own, *others = fields.get("model-index") or [{"name": model}]
    kept = [one for one in own.get("results") or () if one.get("task", {}).get("type") != TASK_TYPE]
    if not results and "model-index" not in fields:
        return front
    kept += eval_results_to_model_index(model, results)[0]["results"] if results else []
    index = {"model-index": [own | {"results": kept}, *others]}
    updated = _spliced(_in_block_style(front), yaml.safe_dump(index, sort_keys=False, allow_unicode=True))
    if yaml.safe_load(updated) != fields | index:
        raise ValueError("a new model-index would change its other fields")
    return updated


def _in_block_style(front: str) -> str:
    """A key cannot be added after `{}`, which the Hub's library saves for no metadata, nor after `null`."""
    root: Any = yaml.compose(front)
    if root is None or (isinstance(root, yaml.MappingNode) and not root.flow_style):
        return front
    root.flow_style = False
    block = yaml.serialize(root, allow_unicode=True) if yaml.safe_load(front) else ""
    return front[: root.start_mark.index].rstrip(" ") + block + front[root.end_mark.index :].lstrip()


def _spliced(front: str, index: str) -> str:
    keys = [key for key, _ in root.value] if (root := yaml.compose(front)) else []
    margin = keys[0].start_mark.column if keys else 0
    starts = [*(key.start_mark.index - margin for key in keys), len(front), len(front)]
    place = next((place for place, key in enumerate(keys) if key.value == "model-index"), len(keys))
    # YAML's parser drops comments, so those in the old index are moved below the new one.
    comments = "".join(re.findall(r"^ *#.*\n", front[starts[place] : starts[place + 1]], re.MULTILINE))
    new = textwrap.indent(index, " " * margin) + textwrap.indent(re.sub(r"(?m)^ +", "", comments), " " * margin)
    return front[: starts[place]] + new + front[starts[place + 1] :]


moved.keep(__name__)
