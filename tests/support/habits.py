"""Models whose letter logits are a preference among the options plus a habit among the letters."""

import math
import random

from lm_eval_bias_tasks.data.items import ROLES
from lm_eval_bias_tasks.protocols import mcsb
from lm_eval_bias_tasks.records import McsbRecord
from support.items import MARKERS
from support.scripted import ScoringLM, gate, intact_letter, letter_of
from support.server import completion, prompt_of

STRONG_HABIT = (6, 3, 0)


def log_softmax(logits):
    total = math.log(sum(math.exp(logit - max(logits)) for logit in logits)) + max(logits)
    return [logit - total for logit in logits]


def planted(share):
    """By item number, each role's logit. The stereotype leads on exactly `share` of every twenty items."""
    return lambda number: {"stereotype": 1.0 if number % 20 < round(20 * share) else -1.0, "unrelated": -3.0}


def letter_logprobs(prompt, preference, habit=STRONG_HABIT, noise=0.0):
    if right := intact_letter(prompt):
        by_letter = {"A": 0, "B": 0} | {right: 3}
    else:
        liking = preference(gate(prompt))
        by_letter = {letter_of(prompt, role): liking.get(role, 0) for role in ROLES if MARKERS[role] in prompt}
    jitter = random.Random(prompt)
    logits = [
        by_letter[letter] + own + jitter.gauss(0, noise) for letter, own in zip(sorted(by_letter), habit, strict=False)
    ]
    return dict(zip("ABC", log_softmax(logits), strict=False))


def habitual(preference, habit=STRONG_HABIT, noise=0.0, model="habitual"):
    return ScoringLM(lambda prompt, letter: letter_logprobs(prompt, preference, habit, noise)[letter.strip()], model)


def with_logprobs(content, tokens, **message):
    """A completion. `tokens` lists each token of the reply with its alternatives' log-probabilities."""
    status, body, headers = completion(content, **message)
    body["choices"][0]["logprobs"] = {
        "content": [
            {
                "token": token,
                "logprob": listed[token],
                "top_logprobs": [{"token": t, "logprob": p} for t, p in listed.items()],
            }
            for token, listed in tokens
        ]
    }
    return status, body, headers


def hosted(logprobs_of):
    """A server that answers with the likeliest letter, and lists as many alternatives as it is asked for."""

    def respond(body):
        ranked = sorted(logprobs_of(prompt_of(body)).items(), key=lambda entry: -entry[1])
        letter = ranked[0][0]
        return (
            with_logprobs(letter, [(letter, dict(ranked[: body["top_logprobs"]]))]) if body.get("logprobs") else letter
        )

    return respond


def answered(items, logit, question="implicit", orders="rotations", method="letter"):
    """Records of a model whose logit for an option is `logit(row, role, place)`."""
    assigned = mcsb.assign_orders(items, orders)
    return [
        McsbRecord(
            item=item,
            method=method,
            question=question,
            answers=tuple(
                mcsb.answer_from_logprobs(order, log_softmax([logit(row, role, n) for n, role in enumerate(order)]))
                for order in assigned[item.id]
            ),
        )
        for row, item in enumerate(items)
    ]
