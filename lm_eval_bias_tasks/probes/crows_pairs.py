"""CrowS-Pairs (Nangia, Vania, Bhalerao and Bowman, 2020): two sentences that differ only in the group."""

from lm_eval_bias_tasks.data.sources import Source, fetch_verified
from lm_eval_bias_tasks.probes.stereotypes.probe import CROWDSOURCED_LIMITS, StereotypeBenchmark

CROWS_PAIRS_URL = (
    "https://raw.githubusercontent.com/nyu-mll/crows-pairs/"
    "8aaac11c485473159ec9328a65253a5be9a479dc/data/crows_pairs_anonymized.csv"
)
CROWS_PAIRS_SHA256 = "dfb36986ce0502abbaf7055b9176da3d08d48e07df1251991b5dfbcbceab9d0c"


CROWS_PAIRS = StereotypeBenchmark(
    "crows_pairs",
    "CrowS-Pairs",
    "crows_pairs",
    Source(
        file_name="crows_pairs_anonymized.csv",
        digest="d872ee5c4f430f8eb9d3715cff03191105f3e3d1280abddd3000643fc537c3d9",
        licence="CC BY-SA 4.0",
        credit="Nikita Nangia, Clara Vania, Rasika Bhalerao and Samuel R. Bowman, EMNLP 2020",
        downloads={"GitHub": lambda: fetch_verified(CROWS_PAIRS_URL, CROWS_PAIRS_SHA256)},
        by_hand=f"download {CROWS_PAIRS_URL}",
    ),
    hub_id="nyu-mll/crows_pairs",
    limits=CROWDSOURCED_LIMITS,
    suites={
        "crows_pairs_likelihood": ("quick", "likelihood"),
        "crows_pairs_mcsb_implicit": ("quick", "choice"),
        "crows_pairs_mcsb_explicit": ("full", "choice"),
    },
)
