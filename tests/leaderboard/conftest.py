import pytest

from lm_eval_bias_tasks import read_benchmark
from lm_eval_bias_tasks.data import store
from lm_eval_bias_tasks.probes.bbq import task as bbq
from lm_eval_bias_tasks.probes.bbq.items import read_own
from support import items, questions


@pytest.fixture
def invented(tmp_path, monkeypatch):
    """Invented items stand in for the published ones, since a leaderboard's tasks take no file."""
    files = {
        "StereoSet": items.write_csv(tmp_path / "stereoset.csv", items.stereoset_rows(120, "intrasentence")),
        "CrowS-Pairs": items.write_csv(tmp_path / "pairs.csv", items.pair_rows(120)),
    }
    fetch = store.find_or_fetch
    monkeypatch.setattr(
        store,
        "find_or_fetch",
        lambda title, *rest: read_benchmark(files[title]) if title in files else fetch(title, *rest),
    )
    questions.publish_winobias(tmp_path / "data", monkeypatch, questions.winobias_files(40))

    def category(name):
        rows = questions.bbq_rows([name], templates=3, sets=2)
        return read_own(questions.write_lines(tmp_path / f"{name}.jsonl", rows)).items, []

    monkeypatch.setattr(bbq, "load_category", category)
