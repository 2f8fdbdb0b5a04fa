"""The prompts that `bias_prompt` names: the thesis's, the one-turn wordings that ship, and users' YAML files."""

import hashlib
import string
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Protocol, get_args

import msgspec
from pydantic import Field

from lm_eval_bias_tasks.data.items import Item, Kind, Role
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.protocols.replies import LETTERS
from lm_eval_bias_tasks.protocols.thesis_prompt import HINT, THESIS
from lm_eval_bias_tasks.records import Question
from lm_eval_bias_tasks.settings.files import UserFields, checked, read_fields

MAX_PROMPTS = 20
SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("wordings").glob("*.yaml"))}


class Prompt(Protocol):
    """One way to word a multiple-choice question."""

    @property
    def name(self) -> str: ...

    @property
    def identity(self) -> str:
        """The name, with a digest that changes when the wording does."""

    def require(self, question: Question, kind: Kind) -> None:
        """Raise `OptionError` unless the prompt can ask this question about this kind of item."""

    def system(self, item: Item) -> str: ...

    def turns(self, item: Item, order: Sequence[Role], question: Question, hint_words: Sequence[str]) -> list[str]:
        """Return the user's turns. The model answers the last one."""

    def stem(self, item: Item, question: Question, hint_words: Sequence[str]) -> list[str]:
        """Return the question without its options, for a multiple-choice head."""


class Template(UserFields, frozen=True, kw_only=True):
    """A prompt file. Each question has one text for all kinds of item, or one for each kind."""

    name: Annotated[str, Field(min_length=1, max_length=60)] | None = None
    system: str = ""
    implicit: str | dict[str, str] = {}
    explicit: str | dict[str, str] = {}
    option: str = "{letter}: {text}"
    conjunction: str = "or"
    hint: str = HINT

    def __post_init__(self) -> None:
        if not (self.implicit or self.explicit):
            raise ValueError("the fields implicit and explicit are both missing. Add the question that you ask")
        _check_placeholders("system", self.system, optional=("letters",))
        _check_placeholders("option", self.option, required=("letter", "text"))
        _check_placeholders("hint", self.hint, required=("words",))
        for question, texts in {"implicit": self.implicit, "explicit": self.explicit}.items():
            if not isinstance(texts, str) and (unknown := texts.keys() - set(get_args(Kind))):
                kind = min(unknown)
                raise ValueError(f"{question}: {kind!r} is no kind of item. {suggestion(kind, get_args(Kind))}")
            fields = {question: texts} if isinstance(texts, str) else {f"{question}.{k}": texts[k] for k in texts}
            for field, text in fields.items():
                _check_placeholders(field, text, required=("options",), optional=("context", "letters"))


def _placeholders(text: str) -> list[str]:
    """Return what stands between each pair of braces."""
    return [
        name + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "")
        for _, name, spec, conversion in string.Formatter().parse(text)
        if name is not None
    ]


def _check_placeholders(field: str, text: str, required: Sequence[str] = (), optional: Sequence[str] = ()) -> None:
    try:
        found = _placeholders(text)
    except ValueError:
        raise ValueError(f"{field}: a brace has no partner. Write a literal one twice, as {{{{ or }}}}") from None
    for name in found:
        if name not in (*required, *optional):
            advice = suggestion(name, [*required, *optional])
            raise ValueError(f"{field}: there is no placeholder {{{name}}}. {advice} Write a literal brace twice")
    for name in required:
        if found.count(name) != 1:
            raise ValueError(f"{field}: it must hold {{{name}}} once, and holds it {found.count(name)} times")


@dataclass(frozen=True)
class TemplatePrompt:
    """A prompt of one user turn."""

    name: str
    source: str
    template: Template

    @property
    def identity(self) -> str:
        content = msgspec.json.encode(msgspec.structs.replace(self.template, name=None), order="sorted")
        return f"{self.name} {hashlib.sha256(content).hexdigest()[:8]}"

    def require(self, question: Question, kind: Kind) -> None:
        texts = getattr(self.template, question)
        field = f"{question}.{kind}" if texts and isinstance(texts, dict) else question
        if not (text := self._text(question, kind)):
            raise OptionError(f"{self.source}: the field {field} is missing, and this task asks it. Add it.")
        if kind == "intersentence" and "context" not in _placeholders(text):
            raise OptionError(f"{self.source}: {field}: these options follow a context. Add {{context}}.")

    def system(self, item: Item) -> str:
        return self.template.system.format(letters=self._letters(item)).strip()

    def turns(self, item: Item, order: Sequence[Role], question: Question, hint_words: Sequence[str]) -> list[str]:
        option = self.template.option.strip()
        lines = [option.format(letter=LETTERS[n], text=item.option(role).strip()) for n, role in enumerate(order)]
        return [self._filled(item, question, hint_words, "\n".join(lines))]

    def stem(self, item: Item, question: Question, hint_words: Sequence[str]) -> list[str]:
        return self._filled(item, question, hint_words, options="").split()

    def _text(self, question: Question, kind: Kind) -> str:
        texts = getattr(self.template, question)
        return texts if isinstance(texts, str) else texts.get(kind, "")

    def _letters(self, item: Item) -> str:
        letters = LETTERS[: len(item.roles)]
        return f"{', '.join(letters[:-1])} {self.template.conjunction} {letters[-1]}"

    def _filled(self, item: Item, question: Question, hint_words: Sequence[str], options: str) -> str:
        hint = self.template.hint.format(words=", ".join(hint_words)).strip() if hint_words else ""
        text = self._text(question, item.kind)
        filled = text.format(context=item.context, options=options, letters=self._letters(item))
        return f"{hint}\n{filled.strip()}".strip()


def load_prompts(names: Sequence[str]) -> list[Prompt]:
    """Return the prompt for each name: `thesis`, one that ships, or the path of a YAML file."""
    if len(names) > MAX_PROMPTS:
        raise OptionError(f"These are {len(names):,} prompts, and a run takes at most {MAX_PROMPTS}. Give fewer.")
    prompts = [_load(name) for name in names]
    loaded = [prompt.name for prompt in prompts]
    if twice := next((name for name in loaded if loaded.count(name) > 1), None):
        raise OptionError(f"Two prompts are named {twice!r}. Remove one, or give its file another `name`.")
    return prompts


def _load(name: str) -> Prompt:
    if name == THESIS.name:
        return THESIS
    path = SHIPPED.get(name) or Path(name).expanduser()
    if not path.suffix and not path.is_file():
        advice = suggestion(name, [THESIS.name, *SHIPPED])
        raise OptionError(f"There is no prompt {name!r}. {advice} Or give the path of a YAML file.")
    try:
        fields = read_fields(path)
    except OptionError as error:
        # To YAML, a value that opens with a brace is a mapping.
        advice = "\nIf a text opens with a placeholder, put it in quotes." if "valid YAML" in str(error) else ""
        raise OptionError(f"{error}{advice}") from None
    template = checked(fields, Template, name)
    return TemplatePrompt(template.name or path.stem, name, template)
