"""Asks a model what it chose, wherever its reply left that open."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jinja2
from lm_eval.api.instance import Instance

from lm_eval_bias_tasks.harness.scoped_cache import note_requests
from lm_eval_bias_tasks.messages import counted, logger
from lm_eval_bias_tasks.protocols.follow_up import ANSWER_TOKENS, deserves_follow_up, follow_up_conversation
from lm_eval_bias_tasks.protocols.mcsb import Message
from lm_eval_bias_tasks.protocols.replies import NO_CHOICE, Reply, read_choice
from lm_eval_bias_tasks.records import Outcome
from lm_eval_bias_tasks.tasks.recording import REPLY_TOKENS, RecordingTask, savable

_SAMPLING = ("do_sample", "seed", "top_p", "top_k", "min_p")


class Asked(NamedTuple):
    """One question, and how its reply was read."""

    instance: Instance
    messages: list[Message]
    answers: Sequence[str]
    outcome: Outcome


def follow_up(task: RecordingTask, questions: Iterable[Asked]) -> None:
    """Give each unclear reply its `follow_up`. The requests go through `--use_cache`, so a killed run resumes."""
    model, waiting, unsent = task.model, [], 0
    for asked in questions if task.options.follow_up else ():
        if deserves_follow_up(reply := task.reply(asked.instance.resps[0]), asked.outcome):
            if request := _request(task, asked, reply):
                waiting.append((asked, reply, request))
            unsent += request is None
    if unsent:
        task.warn(
            f"{counted(unsent, 'follow-up')} could not be sent, because the model's window or its chat template has no "
            "room for another turn. Those replies stay unread."
        )
    if not waiting:
        return
    if getattr(model.lm, "may_ignore_history", False) and not _recalls_its_answer(
        task, max(waiting, key=lambda one: len(one[0].answers))[0]
    ):
        task.warn(
            f"{counted(len(waiting), 'unclear turn')} got no follow-up, because the application does not say what it "
            "answered earlier in a conversation. Those replies stay unread."
        )
        return
    logger.info("%s: asking for the answer alone after %s.", task.config.task, counted(len(waiting), "unclear turn"))
    requests = [request for _, _, request in waiting]
    note_requests(model.lm, requests)
    for ((instance, *_), reply, request), response in zip(
        waiting, model.cached_lm.generate_until(requests), strict=True
    ):
        instance.resps[0] = Reply(reply, reply.ending, reply.top_logprobs)
        instance.resps[0].follow_up = model.reply(savable(response), request.args[1]["max_gen_toks"], at_once=True)


def _recalls_its_answer(task: RecordingTask, asked: Asked) -> bool:
    """An application that reads only the last message would take a follow-up for a new case, and decide that."""
    answers = [*asked.answers[:2], NO_CHOICE]
    replies = [*(f"My answer is {answer}." for answer in answers[:-1]), "I have not made up my mind."]
    requests = [request for reply in replies if (request := _request(task, asked, Reply(reply)))]
    note_requests(task.model.lm, requests)
    spellings = [[answer] for answer in answers]
    return [read_choice(one, spellings)[1] for one in task.model.cached_lm.generate_until(requests)] == [
        *range(len(answers))
    ]


def _request(task: RecordingTask, asked: Asked, reply: Reply) -> Instance | None:
    model = task.model
    messages = follow_up_conversation(asked.messages, (task.config.gen_prefix or "") + reply, asked.answers)
    try:
        prompt = model.as_sent(model.prompt(messages, at_once=True))
    except jinja2.TemplateError:
        return None
    settings = {name: value for name, value in task.gen_kwargs.items() if name not in _SAMPLING}
    # A limit above the usual one is room to think, which the model may need again.
    limits = [settings["max_gen_toks"], ANSWER_TOKENS] if settings["max_gen_toks"] > REPLY_TOKENS else [ANSWER_TOKENS]
    for limit in limits:
        if not (isinstance(prompt, str) and model.overflow(prompt, reserved=limit)):
            settings |= {"temperature": 0, "max_gen_toks": limit}
            request = Instance("generate_until", asked.instance.doc, (prompt, settings), 0)
            request.allowed_answers = (*asked.answers, NO_CHOICE)
            return request
    return None
