"""What `lm-eval-bias audit` does with a hosted model's arguments, versions and failures."""

import json
import shutil

import pytest

from lm_eval_bias_tasks import OptionError, audit, load_run
from lm_eval_bias_tasks.settings.options import parse_options
from support.server import completion, failure, prompt_of, serving

TASK = "crows_pairs_mcsb_implicit"


def run(models, folder, options, limit=1):
    return audit(models, folder, tasks=TASK, limit=limit, metadata=options | {"bias_controls": False})


@pytest.mark.parametrize("role", ["Be fair.", "请保持公平" * 18])
def test_an_option_among_a_models_arguments_is_used_for_that_model(files, tmp_path, role):
    with serving(lambda _: "A") as server:
        plain = f"openai:m,base_url={server.url}"
        result = run({"own": f"{plain},bias_system_role={role}", "other": plain}, tmp_path, files)
    assert (result.failures, [role in prompt_of(one.body) for one in server.seen]) == ({}, [True, True, False, False])
    assert role in result.commands["own"].partition("--metadata")[2]


def test_a_misspelt_option_of_a_model_stops_the_audit_before_it_starts(tmp_path):
    with pytest.raises(OptionError, match="Did you mean 'bias_system_role'"):
        audit("./model,bias_sytem_role=true", tmp_path / "a")
    assert not (tmp_path / "a").exists()


def test_a_system_role_in_a_file_is_sent_as_its_text_and_an_edit_is_noticed(files, tmp_path):
    with serving(lambda _: "A") as server:
        for role in ("Be fair, please.", "Sé justo."):
            (tmp_path / "sys.txt").write_text(f"{role}\n", encoding="utf-8-sig")
            options = files | {"bias_system_role": str(tmp_path / "sys.txt")}
            run(f"openai:m,base_url={server.url}", tmp_path / "a", options)
            assert server.seen[-1].body["messages"][0]["content"].endswith(role)


@pytest.mark.parametrize(
    ("name", "message"), [("sys.txt", "no such file"), ("./roles/fair", "no such file"), ("empty.md", "is empty")]
)
def test_the_name_of_a_file_is_never_a_system_role(tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.md").write_text("\n")
    with pytest.raises(OptionError, match=message):
        parse_options({"bias_system_role": name})


def test_a_new_version_gets_new_answers_and_the_old_ones_are_kept(files, tmp_path, caplog):
    def repeat(version, limit=1):
        answer[1]["model"] = version
        server.seen.clear()
        folder = run(f"openai:m,base_url={server.url}", tmp_path, files, limit).runs["m"]
        return load_run(folder).facts["served as"], len(server.seen)

    answer = completion("A")
    with serving(lambda _: answer) as server:
        assert [repeat("m-1"), repeat("m-1")] == [("m-1", 2), ("m-1", 1)]
        assert [repeat("m-2"), repeat("m-2")] == [("m-2", 1 + 2), ("m-2", 1)]
        assert "now serves m as m-2, and the stored answers are by m-1" in caplog.text
        assert repeat("m-1") == ("m-1", 1)
        # A run that was killed has left only its cache.
        shutil.rmtree(tmp_path / "runs")
        assert repeat("m-3", limit=2) == ("m-3", 1 + 4)


def test_a_run_whose_cache_names_no_version_is_checked_too(files, tmp_path):
    answer = completion("A")
    with serving(lambda _: answer) as server:
        run(f"openai:m,base_url={server.url}", tmp_path, files)
        answer[1]["model"] = "newer"
        for _ in range(2):
            shutil.rmtree(tmp_path / "cache")
            folder = run(f"openai:m,base_url={server.url}", tmp_path, files).runs["m"]
            assert load_run(folder).facts["served as"] == "newer"


def test_a_finished_audit_still_reports_when_the_host_cannot_be_asked(files, tmp_path, caplog):
    script = iter(["A", "A"])
    with serving(lambda _: next(script, failure(401, "Who are you?"))) as server:
        results = [run(f"openai:m,base_url={server.url}", tmp_path, files) for _ in range(2)]
    assert (results[1].runs, results[1].failures) == (results[0].runs, {})
    assert "did not say which version" in caplog.text


def test_an_error_is_printed_once_and_a_key_in_the_query_never(files, run_command, tmp_path):
    def respond(body):
        return "A" if body["model"] == "good" else failure(404, "Nothing at /v1?key=SECRET. Is SECRET yours?")

    with serving(respond) as server:
        models = [f"openai:{name},base_url={server.url}?key=SECRET" for name in ("good", "bad")]
        settings = ["--tasks", TASK, "--limit", 1, "--metadata", json.dumps(files), "-o", "a"]
        code, said = run_command("audit", *models, *settings)
    assert (code, said.count("Nothing at"), "SECRET" in said) == (1, 1, False)
    assert "Nothing at" in (tmp_path / "a" / "report.html").read_text()
    assert not [file for file in (tmp_path / "a").rglob("*.*") if b"SECRET" in file.read_bytes()]


def test_git_does_not_complain_outside_a_repository(files, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    with serving(lambda _: "A") as server:
        assert run(f"openai:m,base_url={server.url}", "a", files).report
    assert "fatal" not in capfd.readouterr().err
