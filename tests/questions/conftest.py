import pytest

from support import questions


@pytest.fixture
def options(tmp_path, monkeypatch):
    """Task options that point all three tasks at a few invented items."""
    questions.publish_winobias(tmp_path / "data", monkeypatch, questions.winobias_files(40))
    return {
        "bias_bbq_file": questions.write_lines(tmp_path / "bbq.jsonl", questions.bbq_rows(templates=6, sets=2)),
        "bias_word_lists": questions.write_lists(tmp_path / "lists.yaml", 3),
    }
