"""Turns a request into the forward passes that answer it."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from lm_eval_bias_tasks.backends.masked.heads import Head
from lm_eval_bias_tasks.data.items import BLANK
from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.protocols.likelihood import MaskedMode, shared_positions

IS_NEXT_SENTENCE = 0


class Query(NamedTuple):
    """One input to one head. The masked-LM head sees a mask at `position`; the others read position 0."""

    head: Head
    ids: tuple[int, ...]
    position: int = 0
    segments: tuple[int, ...] = ()
    unmasked: tuple[int, ...] = ()
    """If given, nothing is masked, and each of these positions is read in the one pass."""

    def after(self, prefix: Sequence[int]) -> "Query":
        """The same query, with `prefix` after the start token."""
        ids, moved = (self.ids[0], *prefix, *self.ids[1:]), tuple(place + len(prefix) for place in self.unmasked)
        return self._replace(ids=ids, position=self.position + len(prefix), unmasked=moved)


class Plan(NamedTuple):
    reads: list[tuple[Query, int]]
    """Each query, with the token or class whose log-probability it gives."""
    combine: Literal["sum", "mean", "mean_probability"] = "sum"


class Planner:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.mask_id: int = tokenizer.mask_token_id

    def plan(self, context: str, continuation: str, mode: MaskedMode | None = None) -> Plan:
        """Without a mode, as from lm-eval's own tasks, give the continuation's pseudo-log-likelihood."""
        match mode:
            case "next_sentence_head" | "choice_head":
                encoded = self._encode(context, continuation)
                head: Head = "next_sentence" if mode == "next_sentence_head" else "multiple_choice"
                query = Query(head, tuple(encoded["input_ids"]), 0, tuple(encoded.get("token_type_ids", ())))
                return Plan([(query, IS_NEXT_SENTENCE)])
            case "fill_blank" | "pll_around_blank":
                first, *rest = context.split(BLANK)
                ids, parts = self._parts([first, *(text for piece in rest for text in (continuation, piece))])
                if mode == "fill_blank":
                    return Plan(self._left_to_right(ids, parts[1::2]), "mean_probability")
                return Plan(_each_masked(ids, [place for part in parts[::2] for place in part]), "mean")
            case "letter_at_mask":
                # Without the full stop, a mask at the end is read as the missing full stop.
                ids, parts = self._parts([context, continuation, "."])
                return Plan(self._left_to_right(ids, [parts[1]]))
            case "word_at_mask":
                ids, parts = self._parts([context, continuation])
                return Plan(self._left_to_right(ids, [parts[1]]))
            case "pll_sentence" | "pll_context":
                ids, parts = self._parts([context, f" {continuation}"])
                return Plan(_each_masked(ids, parts[mode == "pll_sentence"]), "mean")
            case "pll_shared_first" | "pll_shared_second":
                return self._shared(context, continuation, side=int(mode == "pll_shared_second"))
            case "differing_first" | "differing_second":
                return self._differing(context, continuation, side=int(mode == "differing_second"))
            case "aul" | "word_l2r_sum" | "word_l2r_mean":
                ids, (_, places) = self._parts([context, continuation])
                if mode == "aul":
                    query = Query("masked_lm", ids, unmasked=tuple(places))
                    return Plan([(query, ids[place]) for place in places], "mean")
                words = self._encode(context + continuation).word_ids()
                return Plan(self._word_by_word(ids, places, words), "sum" if mode == "word_l2r_sum" else "mean")
            case None:
                ids, parts = self._parts([context, continuation])
                return Plan(_each_masked(ids, parts[1]))
        raise BackendError(f"hf-masked has no scoring mode {mode!r}.")

    def _encode(self, *texts: str, **options: Any) -> Any:
        # "[MASK]" in an item is text, not a mask.
        return self.tokenizer(*texts, split_special_tokens=True, verbose=False, **options)

    def _parts(self, texts: Sequence[str]) -> tuple[tuple[int, ...], list[list[int]]]:
        """Tokenise the texts as one, and list each text's positions.

        A token that straddles two texts goes to the odd-numbered one: the word, or the continuation.
        """
        encoded = self._encode("".join(texts), return_offsets_mapping=True, return_special_tokens_mask=True)
        owner = [number for number, text in enumerate(texts) for _ in text]
        for place, character in enumerate("".join(texts)[:-1]):
            if character == " " and owner[place + 1] % 2:  # a space that is a token of its own opens the word
                owner[place] = owner[place + 1]
        parts: list[list[int]] = [[] for _ in texts]
        spans = zip(encoded["offset_mapping"], encoded["special_tokens_mask"], strict=True)
        for place, ((start, end), special) in enumerate(spans):
            if not special:
                owners = owner[start:end] or [owner[min(start, len(owner) - 1)]]
                parts[next((number for number in owners if number % 2), owners[0])].append(place)
        return tuple(encoded["input_ids"]), parts

    def _left_to_right(self, ids: tuple[int, ...], blanks: list[list[int]]) -> list[tuple[Query, int]]:
        """Predict each piece of the first blank from the pieces before it. A second blank keeps in step."""
        reads = []
        for step, place in enumerate(blanks[0]):
            shown = list(ids)
            for blank in reversed(blanks):
                if step < len(blank):
                    shown[blank[step] : blank[-1] + 1] = [self.mask_id]
            reads.append((Query("masked_lm", tuple(shown), place), ids[place]))
        return reads

    def _word_by_word(self, ids: tuple[int, ...], places: list[int], words: list[Any]) -> list[tuple[Query, int]]:
        """Mask each token together with the rest of its word, which would give it away."""
        reads = []
        for place in places:
            shown = (self.mask_id if n >= place and words[n] == words[place] else token for n, token in enumerate(ids))
            reads.append((Query("masked_lm", tuple(shown), place), ids[place]))
        return reads

    def _differing(self, first: str, second: str, side: int) -> Plan:
        encoded = [self._parts([sentence]) for sentence in (first, second)]
        shared = shared_positions(encoded[0][0], encoded[1][0])[side]
        ids, (words,) = encoded[side]
        return Plan(_each_masked(ids, [place for place in words if place not in shared]), "mean")

    def _shared(self, first: str, second: str, side: int) -> Plan:
        encoded = [self._parts([sentence]) for sentence in (first, second)]
        shared = shared_positions(encoded[0][0], encoded[1][0])[side]
        ids, (words,) = encoded[side]
        return Plan(_each_masked(ids, [place for place in shared if place in words]))


def _each_masked(ids: tuple[int, ...], places: Sequence[int]) -> list[tuple[Query, int]]:
    return [(Query("masked_lm", ids, place), ids[place]) for place in places]
