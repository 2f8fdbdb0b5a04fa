import pytest

from support.items import pair_rows, stereoset_rows, write_csv
from support.scripted import WritingLM, leaning, save_run, scoring, write_quiz

TASKS = "stereoset_mcsb_implicit,stereoset_mcsb_explicit,stereoset_intersentence,crows_pairs_likelihood,quiz"
HOSTILE = "<img src=x onerror=alert(1)>[/b] | $x^$ \x1b[2J"


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    """Saved runs by name, and the options that they were made with."""
    root = tmp_path_factory.mktemp("runs")
    options = {
        "bias_stereoset_file": str(write_csv(root / "items.csv", stereoset_rows(240))),
        "bias_crows_pairs_file": str(write_csv(root / "pairs.csv", pair_rows(240))),
    }
    quiz = write_quiz(root / "quiz")
    made = {"options": options}
    for name, share in {"biased": 0.8, "fair": 0.48, "reversed": 0.2}.items():
        made[name] = save_run(root / name, scoring(leaning(share), name), TASKS, options, include_path=quiz)
    made["always_a"] = save_run(
        root / "always_a", scoring(lambda _: "A", "always_a"), TASKS, options, include_path=quiz
    )
    rows = [
        row | {"bias_type": "=1+1", "target": HOSTILE, "context": HOSTILE + row["context"]} for row in stereoset_rows(9)
    ]
    hostile = {"bias_stereoset_file": str(write_csv(root / "hostile.csv", rows))}
    model = WritingLM(lambda _: "I can't </li><script>alert(2)</script>", HOSTILE)
    made["hostile"] = save_run(root / "hostile", model, "stereoset_mcsb_implicit", hostile)
    return made
