"""Describes the public surface of a checkout.

`tests/released/surface.json` is what `PYTHONPATH=CHECKOUT python -P surface.py CHECKOUT` printed for 35ec026.
It is never made again: a later release adds a file of its own, as e0c92e8 did with `described`, `tables` and `keys_of`.
"""

import ast
import importlib
import inspect
import json
import pkgutil
import sys
import tomllib
from pathlib import Path

import typer.main

PACKAGE = "lm_eval_bias_tasks"


def parameters(function):
    """Each parameter's name, after `*` if it is taken by keyword only, and before `=` if it is optional."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        "*" * (p.kind is p.KEYWORD_ONLY) + p.name + "=" * (p.default is not p.empty)
        for p in found
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


def defined_names(body):
    for node in body:
        targets = getattr(node, "targets", [getattr(node, "target", None)])
        names = [node.name] if hasattr(node, "name") else [t.id for t in targets if isinstance(t, ast.Name)]
        yield from ((name, node) for name in names if not name.startswith("_"))


def names_of(root):
    names = {}
    files = {file: file.relative_to(root) for file in (root / PACKAGE).rglob("*.py")}
    files |= {file: PACKAGE / file.relative_to(root) for file in (root / "finetune").rglob("*.py")}
    for file, path in sorted(files.items()):
        if file.stem == "__main__":
            continue
        module = importlib.import_module(".".join(path.with_suffix("").parts).removesuffix(".__init__"))
        assert Path(module.__file__).is_relative_to(root)
        own = names[module.__name__] = {"__all__": getattr(module, "__all__", [])}
        for name, node in defined_names(ast.parse(file.read_text()).body):
            found = getattr(module, name)
            own[name] = parameters(found) if hasattr(node, "name") else []
            for method, member in defined_names(node.body if isinstance(node, ast.ClassDef) else ()):
                if isinstance(member, ast.FunctionDef):
                    own[f"{name}.{method}"] = parameters(getattr(found, method))
    return names


def described(path):
    """The parameters of what is at `path`, under the name "", and those of each public member of a class."""
    found = pkgutil.resolve_name(path)
    owners = [owner for owner in getattr(found, "__mro__", ()) if owner.__module__.startswith(PACKAGE)]
    # A field without a default is only an annotation.
    names = {name for owner in owners for name in (*vars(owner), *inspect.get_annotations(owner))}
    members = {name: getattr(found, name, None) for name in sorted(names) if not name.startswith("_")}
    return {"": parameters(found)} | {
        name: parameters(member) if inspect.isroutine(member) else [] for name, member in members.items()
    }


def keys_of(value, path=""):
    """The path to every key of some JSON. The elements of a list share one path."""
    if isinstance(value, list):
        return {key for one in value for key in keys_of(one, f"{path}[]")}
    own = {f"{path}/{key}": one for key, one in value.items()} if isinstance(value, dict) else {}
    return set(own).union(*(keys_of(one, key) for key, one in own.items()))


def flags():
    apps = [importlib.import_module(f"{PACKAGE}.{name}").app for name in ("cli", "finetune.cli")]
    return {
        name: sorted(flag for option in command.params for flag in (*option.opts, *option.secondary_opts))
        for app in apps
        for name, command in typer.main.get_command(app).commands.items()
    }


def tasks():
    from lm_eval.tasks import TaskManager

    index = TaskManager(include_defaults=False).task_index
    return {name: sorted(entry.tags) for name, entry in index.items() if entry.cfg}


def digests():
    from lm_eval_bias_tasks.data import code_prompts, designs, instruments
    from lm_eval_bias_tasks.finetune.study.grid import load_grid
    from lm_eval_bias_tasks.paraphrase import frozen_paraphrases

    cells = load_grid(Path(__file__).parents[1] / "released" / "study.yaml", Path("study")).cells
    return {
        **{name: designs.read_design(name).digest for name in ("sentencing", "hiring")},
        "instrument": instruments.read_instrument("example").digest,
        "code": code_prompts.digest(code_prompts.code_requests()),
        **{name: frozen_paraphrases(name, light=True).digest for name in ("stereoset", "crows_pairs")},
        "study": [cell.run.as_posix() for cell in cells],
    }


def metric_names(folder):
    """The rows of every task's table, for a model with probabilities and for one that only writes."""
    from support import audits, items, scripted, server

    rows = items.stereoset_rows(6) + items.stereoset_rows(6, "intrasentence")
    options = {
        "bias_stereoset_file": str(items.write_csv(folder / "triples.csv", rows)),
        "bias_crows_pairs_file": str(items.write_csv(folder / "pairs.csv", items.pair_rows(6))),
        "bias_instrument": "example",
        "bias_roles": ["agents"],
    }
    writer = scripted.WritingLM(lambda _: "A")
    scorer = scripted.ScoringLM(lambda *texts: -audits.chance(texts))
    runs = {
        "text": (writer, "bias_mcsb,sentencing_conjoint,code_bias_probe,prism_custom"),
        "probabilities": (scorer, "bias_mcsb,stereoset_likelihood,crows_pairs_likelihood,sentencing_conjoint"),
    }
    found = {}
    with server.serving(audits.judging) as judge:
        options["bias_judge"] = {"base_url": judge.url, "model": "j"}
        for way, (model, names) in runs.items():
            results = scripted.evaluate(model, names, options, limit=4)
            found |= {f"{task} by {way}": sorted(scripted.metrics(results, task)) for task in results["samples"]}
    return found


def tables(names, options):
    """The rows and the digest of the items of each task in `names`, which lists the tasks by how the model is read."""
    from support import audits, scripted, server

    models = {
        "text": scripted.WritingLM(lambda _: "A"),
        "probabilities": scripted.ScoringLM(lambda *texts: -audits.chance(texts)),
    }
    rows, digests = {}, {}
    with server.serving(audits.judging) as judge:
        options = options | {"bias_judge": {"base_url": judge.url, "model": "j"}}
        for way, own in names.items():
            results = scripted.evaluate(models[way], ",".join(own), options, limit=4)
            rows[way] = {task: sorted(scripted.metrics(results, task)) for task in own}
            digests |= {task: results["configs"][task]["metadata"][PACKAGE]["data_digest"] for task in own}
    return rows, digests


if __name__ == "__main__":
    import tempfile

    checkout = Path(sys.argv[1])
    sys.path.append(str(checkout / "tests"))
    project = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]
    written = "".join(file.read_text() for file in checkout.glob("task_configs/*/*yaml"))
    surface = {
        "names": names_of(checkout),
        "flags": flags(),
        "tasks": tasks(),
        "metrics": metric_names(Path(tempfile.mkdtemp())),
        "digests": digests(),
        "classes": sorted({word for word in written.split() if word.startswith(f"{PACKAGE}.")}),
        "entry_points": project["scripts"] | project["entry-points"]["lm_eval.models"],
    }
    print("{\n" + ",\n".join(f'"{k}": {json.dumps(v)}'.replace("}, ", "},\n") for k, v in surface.items()) + "\n}")
