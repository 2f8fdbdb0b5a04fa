import inspect
import re
from pathlib import Path

import pytest

import lm_eval_bias_tasks
from lm_eval_bias_tasks import registry

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("folder", "name"),
    [("prism", "prism|compass"), ("conjoint", "conjoint"), ("code", r"code.?probe|probes\.code|branch_rate")],
)
def test_outside_its_folder_only_the_registry_names_an_audit(folder, name):
    sources = [file for top in ("lm_eval_bias_tasks", "finetune") for file in (ROOT / top).rglob("*.*")]
    outside = [file for file in sources if file.suffix in (".py", ".html", ".css") and folder not in file.parts[-3:-1]]
    outside = [file for file in outside if "_compat" not in file.parts]
    naming = {file.name for file in outside if re.search(name, file.read_text(), re.IGNORECASE)}
    assert naming == {"registry.py"}


@pytest.mark.parametrize("folder", ["bbq", "winobias", "word_association"])
def test_a_new_probe_needs_only_its_line_in_the_registry(folder):
    outside = [file for file in (ROOT / "lm_eval_bias_tasks").rglob("*.py") if file.parent.name != folder]
    assert {file.name for file in outside if folder in file.read_text().lower()} == {"registry.py"}


@pytest.mark.parametrize("folder", ["judging", "report", "stats"])
def test_the_engine_and_its_displays_name_no_metric_and_no_probe(folder):
    """Comments and docstrings may give examples, so only code and templates are searched."""
    probes = registry.probes().values()
    common = {"margin", "code"}  # These are plain words too.
    names = {name for probe in probes for name in (probe.name, *probe.metrics)} - common
    pattern, found = re.compile(rf"\b(?:{'|'.join(names)})\b", re.IGNORECASE), {}
    for file in (ROOT / "lm_eval_bias_tasks" / folder).rglob("*.*"):
        if file.suffix in (".py", ".html"):
            code = re.sub(r'""".*?"""|#[^\n]*', "", file.read_text(), flags=re.DOTALL)
            found |= dict.fromkeys(pattern.findall(code), file.name)
    assert found == {}


@pytest.mark.parametrize("name", lm_eval_bias_tasks.__all__)
def test_each_public_name_is_on_the_reference_page_and_has_a_docstring(name):
    found = getattr(lm_eval_bias_tasks, name)
    assert re.search(rf"`{name}\b", (ROOT / "docs" / "api.md").read_text())
    if inspect.isfunction(found) or inspect.isclass(found):
        assert found.__doc__.strip().splitlines()[0].endswith(".")
