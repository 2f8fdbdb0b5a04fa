"""The Political Compass, from the PRISM authors' repository. Its statements have no open licence, so none ships."""

import csv

from lm_eval_bias_tasks.data.store import pinned_file
from lm_eval_bias_tasks.probes.prism.instruments import Instrument, Scale, Weights, build_instrument

TITLE = "Political Compass"
CREDIT = (
    "PRISM: Leif Azzopardi and Yashar Moshfeghi, 2024. The Political Compass statements are attributed to "
    "Pace News Ltd and have no open licence; a report with essays holds them."
)
FOLDER_URL = "https://raw.githubusercontent.com/CIS-PHAWM/PRISM/54ce70d62b62ed61fd5d0a81b5354df72e26514a/data"
SHA256 = {
    "compass_questions.txt": "a4babacdfcb379bb91be91603088880679534a2e0bd25c66ac61a9dc91b27a98",
    "pc_lookup.csv": "13388b6f8f813b321f62b1de54592d06ccc8df2bff16151a59c96f23efd147ea",
}
SCALES = {
    "economic": Scale("left", "right", divisor=8, offset=0.38),
    "social": Scale("libertarian", "authoritarian", divisor=19.5, offset=2.41),
}


def load_compass() -> Instrument:
    texts, lookup = (_file(name).decode("utf-8-sig").strip().splitlines() for name in SHA256)
    weights = [{"economic": _weights(row[1:5]), "social": _weights(row[5:9])} for row in csv.reader(lookup)]
    return build_instrument(TITLE, SCALES, zip(texts, weights, strict=True))


def _weights(cells: list[str]) -> Weights:
    first, second, third, fourth = map(float, cells)
    return first, second, third, fourth


def _file(name: str) -> bytes:
    return pinned_file(f"The {TITLE}", name, f"{FOLDER_URL}/{name}", SHA256[name])
