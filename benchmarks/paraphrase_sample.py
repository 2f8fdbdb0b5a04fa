"""Prints a seeded random sample of the frozen paraphrases beside their originals, for reading."""

import argparse
import random
from collections.abc import Iterator

from lm_eval_bias_tasks.data import load_benchmark
from lm_eval_bias_tasks.data.items import TITLES
from lm_eval_bias_tasks.paraphrase import frozen_paraphrases
from lm_eval_bias_tasks.protocols.blanks import fill_ins


def accepted() -> Iterator[str]:
    """Each reworded StereoSet sentence, and each reworded pair."""
    for name in TITLES:
        items = {item.id: item for item in load_benchmark(name).items}
        for item_id, texts in frozen_paraphrases(name).items.items():
            item = items[item_id]
            lines = [f"{item_id} {field}: {getattr(item, field)} => {new}" for field, new in texts.items()]
            if item.kind == "intrasentence":
                lines[0] += f" (with {', '.join(one.word for one in (fill_ins(item) or {}).values())})"
            yield from ["\n    ".join(lines)] if name == "crows_pairs" else lines


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    for number, text in enumerate(random.Random(parser.parse_args().seed).sample(sorted(accepted()), 200), 1):
        print(f"{number:3} {text}")
