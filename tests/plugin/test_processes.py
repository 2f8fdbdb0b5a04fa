import json
import os
import socket

import pytest

from lm_eval_bias_tasks.report import load_run
from support.scripted import command, evaluate, metrics

TASKS = "stereoset_mcsb_implicit,stereoset_likelihood,crows_pairs_likelihood"


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "name"), [("hf-prefix", "llama"), ("hf-masked", "bert")])
def test_two_processes_on_an_odd_number_of_items_equal_one(checkpoint, files, tmp_path, backend, name):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # Without MPI, accelerate starts several CPU processes only through its torchrun launcher.
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2, "--main_process_port", port]
    arguments = ["--model", backend, "--model_args", f"pretrained={checkpoint(name)}", "--device", "cpu"]
    arguments += ["--tasks", TASKS, "--limit", 13, "--metadata", json.dumps(files)]
    arguments += ["--log_samples", "--output_path", tmp_path]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "ACCELERATE_USE_CPU": "true"}
    done = command(*launch, "--main_process_ip", "127.0.0.1", "-m", "lm_eval", *arguments, env=environment)
    assert done.returncode == 0, done.stderr[-4000:]
    assert "on rank 1" in done.stderr
    together = json.loads(next(tmp_path.glob("*/results_*.json")).read_text())
    alone = evaluate(backend, TASKS, files, model_args={"pretrained": checkpoint(name)}, device="cpu", limit=13)
    for task in TASKS.split(","):
        assert metrics(together, task) == pytest.approx(metrics(alone, task), abs=1e-5, nan_ok=True)
        assert len(load_run(tmp_path).task(task).records) == 13
