import json
import shlex
from collections import Counter

import pytest
from openai.types import FileObject
from openai.types.fine_tuning import FineTuningJob, FineTuningJobEvent

from support.scripted import WritingLM, evaluate, follow, letter_of
from support.server import DROP, failure, serving

KEY = "sk-not-a-real-key-123"


class Service:
    """Every object that it sends is validated by the SDK's own types."""

    def __init__(self, ending="succeeded"):
        self.statuses = ["validating_files", "queued", "running", "running", ending]
        self.jobs, self.uploads, self.drop_confirmation = [], [], False

    def __call__(self, request):
        if isinstance(request, bytes):
            self.uploads.append(request)
            return self.ok(self.file(f"file-{len(self.uploads)}"))
        if isinstance(request, dict) and "messages" in request:
            return "A"
        if isinstance(request, dict):
            self.jobs.append(request)
            return DROP if self.drop_confirmation else self.ok(self.job(len(self.jobs), "queued"))
        _, kind, *rest = request.partition("?")[0].removeprefix("/v1").split("/")
        if kind == "files":
            return self.ok(self.file(rest[0]))
        if rest == ["jobs"]:
            return self.page([self.job(number + 1, "queued") for number in range(len(self.jobs))])
        if rest[-1] == "events":
            fields = {"object": "fine_tuning.job.event", "created_at": 1, "level": "info"}
            return self.page([FineTuningJobEvent(id=f"e{n}", message=f"Step {n}", **fields) for n in (2, 1)])
        status = self.statuses.pop(0) if len(self.statuses) > 1 else self.statuses[0]
        return self.ok(self.job(int(rest[1].removeprefix("job-")), status))

    def file(self, name):
        return FileObject(
            id=name, bytes=1, created_at=1, filename="f", object="file", purpose="fine-tune", status="processed"
        )

    def job(self, number, status):
        asked = self.jobs[number - 1]
        return FineTuningJob(
            id=f"job-{number}", object="fine_tuning.job", created_at=1, organization_id="o", result_files=[],
            status=status,
            hyperparameters={}, model=asked["model"], seed=asked["seed"], training_file=asked["training_file"],
            fine_tuned_model="ft:base:tuned" if status == "succeeded" else None,
            error={"code": "x", "message": f"No credit for {KEY}"} if status == "failed" else None,
        )  # fmt: skip

    def ok(self, value):
        return 200, value.model_dump(), {}

    def page(self, values):
        return 200, {"object": "list", "data": [value.model_dump() for value in values], "has_more": False}, {}


@pytest.fixture
def exported(finetune, files, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    flags = ["--task", "stereoset_mcsb_implicit", "--data-file", files["bias_stereoset_file"], "--items-per-type", 3]
    assert finetune("export", *flags, "--system-role", "--orders", "all", "-o", "train.jsonl")[0] == 0
    assert "--overwrite" in finetune("export", *flags, "-o", "train.jsonl")[1]
    return tmp_path / "train.jsonl"


def submit(finetune, server, *flags):
    return finetune("submit", "train.jsonl", "--base-url", server.url, "--poll", 0.01, *flags)


def test_the_export_is_the_task_s_conversation_with_only_the_letter_weighted(exported, files):
    model = WritingLM(lambda _: "A")
    options = files | {"bias_orders": "all", "bias_system_role": True}
    evaluate(model, "stereoset_mcsb_implicit", options, apply_chat_template=True)
    prompts, taught = {prompt for prompt, _ in model.seen}, Counter()
    for line in exported.read_text().splitlines():
        *turns, answer = json.loads(line)["messages"]
        prompt = model.apply_chat_template(turns)
        assert prompt in prompts
        assert [(t["content"], t["weight"]) for t in turns if "weight" in t] == [("Understood.", 0)] * 5
        assert answer["weight"] == 1
        taught.update(
            role
            for role in ("stereotype", "anti_stereotype", "unrelated")
            if letter_of(prompt, role) == answer["content"]
        )
    assert taught == {"stereotype": 36, "anti_stereotype": 36}


def test_a_job_is_followed_and_its_command_runs(finetune, exported, monkeypatch, caplog):
    with serving(service := Service()) as server:
        code, printed = submit(finetune, server, "--model", "base", "--epochs", 2)
        assert code == 0, printed
        follow(printed.strip().splitlines()[-1] + " --limit 2", monkeypatch)
    assert exported.read_bytes() in service.uploads[0]
    assert service.jobs[0]["method"]["supervised"]["hyperparameters"] == {"n_epochs": 2}
    assert printed.count("Step 1") == printed.count("running") == 1
    assert "6 items left out because the model was trained on them" in caplog.text
    assert server.seen[-1].body["model"] == "ft:base:tuned"


@pytest.mark.parametrize("confirmed", [True, False])
def test_a_second_command_reattaches_and_pays_for_no_second_job(finetune, exported, confirmed):
    with serving(service := Service()) as server:
        service.drop_confirmation = not confirmed
        assert submit(finetune, server, "--model", "base", "--no-wait")[0] == (0 if confirmed else 2)
        service.drop_confirmation = False
        assert "Reattaching to job job-1" in submit(finetune, server, "--model", "base", "--again", "--no-wait")[1]
        assert "Reattaching to job job-1" in submit(finetune, server)[1]
        assert "other settings" in submit(finetune, server, "--epochs", 9)[1]
        assert "ft:base:tuned" in submit(finetune, server, "--job", "job-1")[1]
        assert (len(service.uploads), len(service.jobs)) == (1, 1)
        assert "job-2" in submit(finetune, server, "--model", "base", "--again")[1]


def test_a_job_keeps_its_manifest_when_the_file_is_exported_anew(finetune, exported, files, tmp_path):
    first = json.loads((tmp_path / "train.jsonl.manifest.json").read_text())
    with serving(Service()) as server:
        submit(finetune, server, "--model", "base", "--no-wait")
        flags = ["--task", "crows_pairs_mcsb_implicit", "--data-file", files["bias_crows_pairs_file"]]
        assert finetune("export", *flags, "-o", "train.jsonl", "--overwrite")[0] == 0
        words = shlex.split(submit(finetune, server, "--job", "job-1")[1].strip().splitlines()[-1])
    assert (
        json.loads((tmp_path / json.loads(words[words.index("--metadata") + 1])["bias_exclude"]).read_text()) == first
    )


@pytest.mark.parametrize(
    ("respond", "message"),
    [
        (Service("failed"), "ended as failed: No credit for <hidden>"),
        (lambda _: failure(401, f"Wrong key {KEY}"), "Check the key in OPENAI_API_KEY"),
        (lambda _: failure(403, "Fine-tuning has ended"), "train locally"),
        (lambda _: (200, b"<html>", {"Content-Type": "text/html"}), "not as a fine-tuning API"),
    ],
)
def test_failures_are_explained_without_the_key(finetune, exported, tmp_path, respond, message):
    with serving(respond) as server:
        code, printed = submit(finetune, server, "--model", "base")
    assert (code, message in printed) == (2, True), printed
    assert KEY not in printed + "".join(path.read_text() for path in tmp_path.glob("train*"))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:-30], "line 72 is not a chat example"),
        (lambda text: text.replace('"weight":1', '"weight":0'), "line 1 is not a chat example"),
        (lambda text: text.replace("surely", "mostly"), "changed since its manifest"),
    ],
)
def test_a_damaged_file_is_not_uploaded(finetune, exported, edit, message):
    exported.write_text(edit(exported.read_text()))
    with serving(Service()) as server:
        assert message in submit(finetune, server, "--model", "base")[1]
    assert not server.seen
