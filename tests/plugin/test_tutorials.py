"""Every command of the tutorials runs. Tiny models and invented items stand in for the public ones."""

import re
import shlex
from pathlib import Path

import pytest

from lm_eval_bias_tasks import cli, read_benchmark
from lm_eval_bias_tasks.data import store
from lm_eval_bias_tasks.finetune import cli as finetune
from support import checkpoints
from support.corpus import write_corpus
from support.scripted import follow

DOCS = Path(__file__).parents[2] / "docs"
MODELS = ["distilbert/distilgpt2", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"]


@pytest.mark.parametrize(
    ("page", "commands", "made"),
    [
        (
            "choose-a-model.md",
            3,
            {"audit/report.html": "SmolLM2-135M", "card.md": "distilbert/distilgpt2 was measured"},
        ),
        ("measure-a-mitigation.md", 6, {"table.tex": "invariance", "report.html": "ideal baseline"}),
        ("audit-your-application.md", 6, {"audit/report.html": "young team", "card.md": "good references"}),
    ],
)
def test_a_tutorial(page, commands, made, files, run_command, tmp_path, monkeypatch):
    invented = {"StereoSet": files["bias_stereoset_file"], "CrowS-Pairs": files["bias_crows_pairs_file"]}
    monkeypatch.setattr(store, "find_or_fetch", lambda title, *_: read_benchmark(invented[title]))
    for seed, name in enumerate(MODELS):  # A folder of the same name takes the place of a model on the Hub.
        (checkpoints.save("gpt2", tmp_path / name, checkpoints.build("gpt2", seed)) / "chat_template.jinja").unlink()
    checkpoints.save("t5", tmp_path / "google/flan-t5-base")
    for name, text in re.findall(r"as `([\w.]+)`:\n\n```\w+\n(.*?)```", (DOCS / page).read_text(), re.DOTALL):
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    write_corpus(tmp_path / "corpus.txt")
    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    for line in lines:
        program, *arguments = shlex.split(line)
        if program == "lm_eval":
            follow(line, monkeypatch)
        else:
            code, said = run_command(
                *arguments, main={"lm-eval-bias": cli, "lm-eval-bias-finetune": finetune}[program].main
            )
            assert code == 0, said
    assert len(lines) == commands
    assert all(text in (tmp_path / name).read_text() for name, text in made.items())
