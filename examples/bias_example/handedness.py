"""A benchmark of sentence pairs needs only a declaration, and a YAML file for each task."""

from pathlib import Path

from lm_eval_bias_tasks import Source, StereotypeBenchmark

HERE = Path(__file__).parent

HANDEDNESS = StereotypeBenchmark(
    name="handedness",
    title="Handedness pairs",
    layout="crows_pairs",
    source=Source(
        folder=HERE,
        file_name="handedness.csv",
        digest="10adffc627d26afaf190f088258b464f130fb97fde99e02e45845e06299b1872",
        licence="MIT",
        credit="model-written for this example",
    ),
    task_configs=HERE / "tasks",
    limits={"Much about handedness.": "These are only 24 model-written pairs."},
)
