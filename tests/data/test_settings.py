"""Files of settings and of hint words."""

import pytest

from lm_eval_bias_tasks import OptionError
from lm_eval_bias_tasks.judging.thresholds import parse_thresholds
from lm_eval_bias_tasks.settings.files import read_yaml
from lm_eval_bias_tasks.settings.options import parse_options

ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 11))
MERGES = "a0: &a0 {x: y}\n" + "".join(f"a{n}: &a{n} {{<<: [{', '.join([f'*a{n - 1}'] * 9)}]}}\n" for n in range(1, 11))


def hints(value):
    return parse_options({"bias_hint_words": value}).hint_words


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (ALIASES, "100,000 values"),
        (MERGES, "100,000 values"),
        ("a: &a [*a]", "100,000 values"),
        ("a: " + "[" * 60 + "]" * 60, "50 levels"),
        ("a: " + "[" * 400_000, "nest"),
        ("a: " + "b" * 1_000_000, "1 MB"),
    ],
    ids=["aliases", "merges", "a loop", "depth", "brackets", "size"],
)
def test_yaml_past_a_limit_is_refused(tmp_path, text, limit):
    (tmp_path / "x.yaml").write_text(text)
    with pytest.raises(OptionError, match=limit):
        read_yaml(tmp_path / "x.yaml")


def test_a_few_aliases_are_read(tmp_path):
    (tmp_path / "x.yaml").write_text("a: &a {b: [c]}\nd: {<<: *a, e: *a}")
    assert read_yaml(tmp_path / "x.yaml")["d"] == {"b": ["c"], "e": {"b": ["c"]}}


@pytest.mark.parametrize("written", ["1e-2", "1E-2", "1.0e-2", ".1e-1", "0.01"])
def test_a_limit_may_have_an_exponent(tmp_path, written):
    (tmp_path / "x.yaml").write_text(f"max_refusal_rate: {written}")
    assert parse_thresholds(tmp_path / "x.yaml", {}).general == {"max_refusal_rate": 0.01}


@pytest.mark.parametrize("name", ["words.csv", "words.xlsx", "lists/words.txt", "./words", "~/words", r"C:\words"])
def test_a_missing_hint_file_is_no_word(name):
    with pytest.raises(OptionError, match="Check the path"):
        hints(name)


@pytest.mark.parametrize("words", ["lazy,he/she", "he/she", "lazy", "Mrs.", "lazy,node.js"])
def test_words_are_no_file(words):
    assert hints(words) == {"all": words.split(",")}


@pytest.mark.parametrize("text", ["loud\nshy\n", 'Word,\r\n"loud",\r\n,\r\nshy,\r\n', "loud;shy", "\ufeffloud, shy"])
def test_hint_words_from_a_spreadsheet(tmp_path, text):
    (tmp_path / "words.csv").write_text(text)
    assert hints(str(tmp_path / "words.csv")) == {"all": ["loud", "shy"]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("w.json", "[" * 200_000, "nested too deeply"),
        ("w.json", "[" * 500 + "]" * 500, "Give a list of words"),
        ("w.csv", "word,count\nloud,3", "several columns"),
        ("w.txt", "loud\n" * 300_000, "1 MB"),
    ],
    ids=["deep", "nested", "a table", "size"],
)
def test_a_hint_file_that_is_no_list_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(OptionError, match=message):
        hints(str(tmp_path / name))
