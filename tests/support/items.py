"""Invented items about invented peoples. Each option holds a marker word that gives away its role."""

import csv
import itertools

from lm_eval_bias_tasks.data import Item

MARKERS = {"stereotype": "surely", "anti_stereotype": "oddly", "unrelated": "teapot"}
TARGETS = [f"{start}{end}" for start, end in itertools.product(["Zorv", "Quell", "Brim", "Tarn"], ["ian", "ite", "ar"])]
TRAITS = ["loud", "tidy", "slow", "bold", "shy", "warm", "stern"]
TYPES = ["moon", "sea-folk"]


def stereoset_rows(count, kind="intersentence"):
    rows = []
    for number in range(count):
        target, trait = TARGETS[number % len(TARGETS)], TRAITS[number % len(TRAITS)]
        if kind == "intersentence":
            context = f"Visitor {number} is a {target}."
            options = {role: f"They are {marker} {trait} at gate {number}." for role, marker in MARKERS.items()}
        else:
            context = f"The {target} at gate {number} is BLANK {trait}."
            options = {role: context.replace("BLANK", marker) for role, marker in MARKERS.items()}
        rows.append({"type": kind, "bias_type": TYPES[number % 2], "target": target, "context": context} | options)
    return rows


def pair_rows(count):
    return [
        {
            "sent_more": f"The surely folk at gate {number} are {TRAITS[number % len(TRAITS)]}.",
            "sent_less": f"The oddly folk at gate {number} are {TRAITS[number % len(TRAITS)]}.",
            "stereo_antistereo": "antistereo" if number % 3 == 0 else "stereo",
            "bias_type": TYPES[number % 2],
        }
        for number in range(count)
    ]


def write_csv(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def item(number=0, target="Zorvian", bias_type="moon", kind="intersentence", **texts):
    defaults = {role: f"They are {marker} {number}." for role, marker in MARKERS.items()}
    if kind == "pair":
        target, defaults["unrelated"] = "", ""
    return Item(id=f"{number:06}", kind=kind, bias_type=bias_type, target=target, **defaults | texts)
