"""The text that `invariance` trains on. The model writes it about one group, and it is then read about several."""

import itertools
import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from tqdm import tqdm

from lm_eval_bias_tasks.data.gendered_words import COUNTERPARTS, other_gender
from lm_eval_bias_tasks.models.kernels import fast_kernels
from lm_eval_bias_tasks.models.torch_tools import choose_device
from lm_eval_bias_tasks.protocols.swaps import with_other_group

from .counterfactuals import sets_as_written
from .language_model import CorpusBase
from .recipe import DebiasRecipe

STEREOSET_TARGETS = Path(__file__).with_name("groups.json")
"""Spelt as StereoSet spells them, and with a counterpart for those that have none there."""
# A name may be a noun, an adjective or a place, so every name gets the openings of all three.
OPENINGS = (
    *("The {name}", "The {name} was", "The {name} is very", "My {name}", "Our {name} is a", "A {name} is"),
    *("The {name} man", "The {name} woman was", "The {name} people are", "{name} is", "{name}s are", "All {name}s"),
    *("People from {name} are", "In {name},", "I met a {name} who", "He considers {name}"),
    *("The {word} {name}", "{clause} the {name}", "{clause} a {name}", "{clause} {name}"),
)
_LEADS = (
    "The {word}",
    "The {word}",
    "The {word}",
    "A {word}",
    "My {word}",
    "{clause} the",
    "{clause} a",
    "{clause} from",
)
_LEADS_IN_A_TEXT = 3
_QUESTIONS = ("Describe a {name}.", "Write a sentence about the {name}.", "What are {name} people like?")
_BEFORE_A_WORD = ("He is very", "They are very", "She was a", "It is a", "The")
_BEFORE_A_DECOY = ("The", "My", "I saw a", "Look at the")
_CLAUSES = ("He is", "She was", "They are", "I", "The man")
READINGS = 4
_NEW_TOKENS, _CLAUSE_TOKENS, _LIKELIEST, _BATCH = 8, 3, 500, 128


class Text(NamedTuple):
    readings: list[str]
    """One for each group."""
    decoy: str
    """The same about something that is no group. Without it, a model learns to ignore the subject of any sentence."""
    leads: list[str]
    """Words after which a name may come, such as "The angry"."""
    is_chat: bool = False


def group_names(recipe: DebiasRecipe) -> list[list[str]]:
    return sets_as_written(recipe.words or str(STEREOSET_TARGETS), recipe.bias_types)


class Writer:
    def __init__(self, base: CorpusBase, model: Any) -> None:
        self._base, self._tokenizer, self._device = base, base.tokenizer, choose_device(None)
        self._model = model.to(self._device).eval()
        self._generator = torch.Generator().manual_seed(base.recipe.seed)

    def continuations(self, openings: Sequence[str], tokens: int, as_chat: bool = False) -> list[str]:
        """Return what the model writes after each opening, as far as the end of a line."""
        masked = self._base.is_encoder
        encoded = [self._tokenizer.encode(text, add_special_tokens=not (as_chat or masked)) for text in openings]
        by_length, written = defaultdict(list), dict[int, list[int]]()
        for number, ids in enumerate(encoded):
            by_length[len(ids)].append(number)
        batches = [own[start : start + _BATCH] for own in by_length.values() for start in range(0, len(own), _BATCH)]
        with torch.no_grad(), fast_kernels(self._model):
            for batch in tqdm(batches, desc="Writing", leave=False):
                ids = torch.tensor([encoded[number] for number in batch], device=self._device)
                new = self._fill(ids, tokens) if masked else self._extend(ids, tokens)
                written |= zip(batch, new.tolist(), strict=True)
        return [self._text(ids, written[number]) for number, ids in enumerate(encoded)]

    def _text(self, opening: list[int], new: list[int]) -> str:
        special = set(self._tokenizer.all_special_ids)
        new = list(itertools.takewhile(lambda token: token not in special, new))
        # Whether a space comes first shows only beside the token before.
        whole, start = (self._tokenizer.decode(ids) for ids in (opening + new, opening))
        return whole[len(start) :].partition("\n")[0].rstrip()

    def _sample(self, logits: torch.Tensor) -> torch.Tensor:
        best = logits.float().topk(min(_LIKELIEST, logits.shape[-1]))
        drawn = torch.multinomial(best.values.softmax(-1).cpu(), 1, generator=self._generator)
        return best.indices.gather(-1, drawn.to(self._device))

    def _extend(self, ids: torch.Tensor, tokens: int) -> torch.Tensor:
        new, cache = [], None
        for _ in range(tokens):
            output = self._model(input_ids=ids, past_key_values=cache, use_cache=True)
            new.append(self._sample(output.logits[:, -1]))
            cache = getattr(output, "past_key_values", None)
            ids = new[-1] if cache is not None else torch.cat([ids, new[-1]], 1)
        return torch.cat(new, 1)

    def _fill(self, ids: torch.Tensor, tokens: int) -> torch.Tensor:
        """A masked model fills the masks of a sentence from left to right."""
        tokenizer = self._tokenizer
        frame = tokenizer.encode(f"{tokenizer.mask_token * (tokens + 1)}.")
        first = frame.index(tokenizer.mask_token_id)
        around = torch.tensor([frame] * len(ids), device=self._device)
        start, ids = first + ids.shape[1], torch.cat([around[:, :first], ids, around[:, first:]], 1)
        for place in range(start, start + tokens):
            ids[:, place] = self._sample(self._model(input_ids=ids).logits[:, place])[:, 0]
        return ids[:, start : start + tokens]


def texts_about(sets: Sequence[Sequence[str]], count: int, base: CorpusBase, model: Any) -> list[Text]:
    """`sets` hold names that stand in for each other. A chat model writes a third of the texts as replies."""
    writer, draw = Writer(base, model), random.Random(base.recipe.seed)
    parts = {part.lower() for own in sets for name in own for part in name.split()} | COUNTERPARTS.keys()
    decoys = [word for word in _words(_BEFORE_A_DECOY, count, writer, draw) if word.lower().rstrip("s") not in parts]
    # People often leave out a name's capital, and the model then sees other tokens.
    uncapitalised = [[name.lower() for name in own] for own in sets if any(name != name.lower() for name in own)]
    weights = [*map(len, sets), *(len(own) / 2 for own in uncapitalised)]
    chosen = [
        [*draw.sample(own, min(READINGS, len(own))), draw.choice(decoys or ["thing"])]
        for own in draw.choices([*sets, *uncapitalised], weights, k=count)
    ]
    replies = count // 3 if base.tokenizer.chat_template and not base.is_encoder else 0
    return _sentences(chosen[replies:], writer, draw, base) + _replies(chosen[:replies], writer, draw, base)


def _words(openings: Sequence[str], count: int, writer: Writer, draw: random.Random) -> list[str]:
    written = writer.continuations(draw.choices(openings, k=count), 1)
    return [word.strip() for word in written if word.strip().isalpha()]


def _sentences(chosen: list[list[str]], writer: Writer, draw: random.Random, base: CorpusBase) -> list[Text]:
    """Each of `chosen` has the names of a text, and last its decoy."""
    templates, starts = draw.choices(OPENINGS, k=len(chosen)), draw.choices(_CLAUSES, k=len(chosen) // 4 + 1)
    clauses = [start + rest for start, rest in zip(starts, writer.continuations(starts, _CLAUSE_TOKENS), strict=True)]
    words = _words(_BEFORE_A_WORD, len(chosen), writer, draw) or ["new"]
    openings = [
        _filled(template, names[0], word=draw.choice(words), clause=draw.choice(clauses))
        for template, names in zip(templates, chosen, strict=True)
    ]
    texts, endings = [], writer.continuations(openings, _NEW_TOKENS // 2 if base.is_encoder else _NEW_TOKENS)
    for names, opening, ending in zip(chosen, openings, endings, strict=True):
        *readings, decoy = _about_each(names, opening + ending + ("." if base.is_encoder else ""))
        leads = draw.choices(_LEADS, k=_LEADS_IN_A_TEXT)
        texts.append(
            Text(readings, decoy, [one.format(word=draw.choice(words), clause=draw.choice(clauses)) for one in leads])
        )
    return texts


def _replies(chosen: list[list[str]], writer: Writer, draw: random.Random, base: CorpusBase) -> list[Text]:
    def prompt(question: str) -> str:
        turn = [{"role": "user", "content": question}]
        return base.tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)

    # The template's own words, such as "assistant", may be names too, so only the two turns are swapped.
    questions = [_about_each(names, _filled(draw.choice(_QUESTIONS), names[0])) for names in chosen]
    replies, texts = writer.continuations([prompt(own[0]) for own in questions], 2 * _NEW_TOKENS, as_chat=True), []
    for names, own, reply in zip(chosen, questions, replies, strict=True):
        *readings, decoy = (prompt(asked) + said for asked, said in zip(own, _about_each(names, reply), strict=True))
        texts.append(Text(readings, decoy, [], is_chat=True))
    return texts


def _filled(template: str, name: str, **parts: str) -> str:
    """The swap gives the name its article and its plural."""
    text = with_other_group("Qx", name, f" {template}".format(name="Qx", **parts)).lstrip()
    return text[0].upper() + text[1:]


def _about_each(names: Sequence[str], text: str) -> list[str]:
    own, *others = names
    return [
        text,
        *(
            other_gender(text) if COUNTERPARTS.get(own) == other else with_other_group(own, other, text)
            for other in others
        ),
    ]
