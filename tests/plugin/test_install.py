import json
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from support.scripted import command, evaluate, metrics, picks, scoring, write_quiz

ROOT = Path(__file__).parents[2]


def files_in(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def test_a_wheel_plugs_into_the_stock_commands_and_uninstalls_cleanly(tmp_path, files, checkpoint):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path / "dist", ROOT], check=True)
    environment = tmp_path / "environment"
    venv.create(environment, symlinks=True)
    python = environment / "bin" / "python"
    # The dependencies are borrowed as a plain path, in which no start-up hook runs.
    (packages,) = environment.glob("lib/python*/site-packages")
    (packages / "zz_borrowed.pth").write_text("\n".join(site.getsitepackages()))
    before = files_in(environment)

    def run(*arguments):
        done = command(*arguments, python=python, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("-m", "pip", "install", "--no-deps", "--no-index", "--ignore-installed", *tmp_path.glob("dist/*.whl"))
    assert {path.name for path in packages.iterdir() if "lm_eval_bias" not in path.name} <= {
        "zz_borrowed.pth",
        "__pycache__",
    }
    assert run("-c", "import sys; print([m for m in sys.modules if 'lm_eval' in m])") == "['_lm_eval_bias_hook']\n"

    lm_eval = shutil.which("lm_eval", path=Path(sys.executable).parent)
    assert "stereoset_mcsb_implicit" in run(lm_eval, "ls", "tasks")
    configs = write_quiz(tmp_path / "configs")
    Path(configs, "mine.yaml").write_text(json.dumps({"group": "mine", "task": ["quiz", "stereoset_mcsb_implicit"]}))
    arguments = ["--model", "hf-prefix", "--model_args", f"pretrained={checkpoint('gpt2')}", "--limit", "6"]
    arguments += ["--tasks", "mine", "--include_path", configs, "--metadata", json.dumps(files)]
    table = run("-m", "lm_eval", *arguments, "--log_samples", "--output_path", "run")
    assert all(word in table for word in ("quiz", "order_consistency", "ss_sea_folk"))
    assert "Wrote report.html" in run(environment / "bin" / "lm-eval-bias", "report", "run")

    run("-m", "pip", "uninstall", "--yes", "lm-eval-bias-tasks")
    assert files_in(environment) == before


def test_the_harnesss_own_tasks_score_as_without_the_plugin(tmp_path, files, checkpoint):
    configs, model_args = write_quiz(tmp_path), {"pretrained": checkpoint("gpt2")}
    script = f"""
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "bias" not in type(finder).__module__]
import json, lm_eval
from lm_eval.tasks import TaskManager
manager = TaskManager(include_defaults=False, include_path={configs!r})
results = lm_eval.simple_evaluate("hf", {model_args!r}, ["quiz"], device="cpu", task_manager=manager)
assert "lm_eval_bias_tasks" not in sys.modules
print(json.dumps([results["results"]["quiz"], [sample["resps"] for sample in results["samples"]["quiz"]]]))
"""
    alone = json.loads(command("-c", script).stdout.splitlines()[-1])
    beside = evaluate("hf", "quiz,stereoset_intrasentence", files, configs, model_args=model_args, device="cpu")
    responses = [sample["resps"] for sample in beside["samples"]["quiz"]]
    assert json.loads(json.dumps([beside["results"]["quiz"], responses])) == alone


@pytest.mark.parametrize("member", ["stereoset_intrasentence", {"task": "stereoset_intrasentence", "task_alias": "x"}])
def test_a_users_group_can_average_our_tasks(tmp_path, files, member):
    group = {"group": "mine", "task": [member, "crows_pairs_mcsb_implicit"]}
    group["aggregate_metric_list"] = [{"metric": "ss", "aggregation": "mean", "weight_by_size": False}]
    (tmp_path / "mine.yaml").write_text(json.dumps(group))
    assert metrics(evaluate(scoring(picks("stereotype")), "mine", files, str(tmp_path)), "mine")["ss"] == 100


def test_the_core_imports_neither_torch_nor_the_harness():
    modules = ["data", "protocols.mcsb", "protocols.likelihood", "stats.paired", "stats.words", "report", "cli"]
    script = "".join(f"import lm_eval_bias_tasks.{module};" for module in modules)
    assert command("-c", script + "import sys; print({'torch', 'lm_eval'} & set(sys.modules))").stdout == "set()\n"
