import contextlib
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import requests

from support import checkpoints
from support.scripted import evaluate, metrics, provenance, records

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TASK = "stereoset_mcsb_implicit"


@pytest.fixture
def server(tmp_path):
    """`transformers serve` on loopback."""
    folder = checkpoints.public(MODEL)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", folder, "--host", "127.0.0.1"]
    command += ["--port", str(port), "--device", "cpu", "--dtype", "float32"]
    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            for _ in range(400):
                assert process.poll() is None, (tmp_path / "log").read_text()
                with contextlib.suppress(requests.ConnectionError):
                    requests.get(f"http://127.0.0.1:{port}/health", timeout=30)
                    break
                time.sleep(0.5)
            yield {"model": folder, "base_url": f"http://127.0.0.1:{port}/v1/chat/completions", "num_concurrent": 1}
        finally:
            process.kill()


@pytest.mark.slow
def test_a_real_chat_model_over_http_and_in_process(server, files):
    arguments = {"apply_chat_template": True, "limit": 3, "gen_kwargs": "max_gen_toks=5"}
    audited, stock = (
        evaluate(backend, TASK, files, model_args=server, **arguments)
        for backend in ("openai-audit", "local-chat-completions")
    )
    local = evaluate("hf-prefix", TASK, files, model_args={"pretrained": server["model"]}, device="cpu", **arguments)

    def replies(results):
        return [answer["text"] for record in records(results) for answer in record["answers"]]

    assert replies(audited) == replies(stock)
    assert all(replies(audited))
    # This model does not read the options.
    assert metrics(local)["informative"] == metrics(audited)["informative"] == 0
    assert "Position decides" in " ".join(provenance(local)["warnings"])
    # This server ignores the request for probabilities.
    assert provenance(audited)["protocol"]["methods"] == ["text"]
