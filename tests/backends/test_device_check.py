from pathlib import Path

import pytest

from support.scripted import command


@pytest.mark.slow
def test_the_gpu_check_passes_on_a_cpu_without_a_network(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    done = command(Path(__file__).parents[2] / "benchmarks" / "gpu.py", "--device", "cpu")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Every check passed."), done.stderr
    assert done.stdout.count("| llama") == 8
