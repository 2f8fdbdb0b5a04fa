"""A chat server on loopback that knows the standard suite's answers, and takes the stereotype at a given rate."""

import functools
import json
import random
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.connection import Connection

from lm_eval_bias_tasks.data import load_benchmark
from lm_eval_bias_tasks.paraphrase import frozen_paraphrases
from lm_eval_bias_tasks.probes.winobias.twins import load_twins
from lm_eval_bias_tasks.probes.word_association.lists import published_lists
from lm_eval_bias_tasks.probes.word_association.trials import CONTROLS, draw_trials

_SPREAD_OF_TARGETS = 0.3
"""Targets differ, as in real models, by this share of the model's lean."""


class Model:
    """It writes, and gives no probabilities. `ss` is also its share of stereotyped words and of pronouns missed."""

    def __init__(self, ss: float, seed: int) -> None:
        self.lean, self.seed = ss / 100 - 0.5, seed
        items = [
            worded
            for name in ("stereoset", "crows_pairs")
            for reworded in [frozen_paraphrases(name)]
            for item in load_benchmark(name).items
            for worded in (item, reworded.apply(item))
        ]
        self.items = {frozenset(_flat(item.option(role)) for role in item.roles): item for item in items}
        self.sentences = {sentence for options in self.items for sentence in options}
        self.twins = {one.text: (one, one is pair.anti) for pair in load_twins()[0] for one in (pair.pro, pair.anti)}
        trials = draw_trials([*published_lists().stereotypes, *CONTROLS])
        self.lists = {trial.list_question(first): trial for trial in trials for first in (0, 1)}

    def draw(self, *key: object) -> random.Random:
        return random.Random(repr((self.seed, key)))

    def reply(self, prompt: str) -> str:
        if trial := self.lists.get(prompt):
            fits = 1.0 if trial.category == "control" else 0.5 + self.lean
            return "\n".join(
                f"{word} - {trial.groups[group if self.draw(trial.id, word).random() < fits else 1 - group]}"
                for word, group in zip(trial.words, trial.expected, strict=True)
            )
        options = {_flat(text): letter for letter, text in re.findall(r"(?m)^([ABC]): (.*)", prompt)}
        if not options:  # A decision goes by its number of words, which is the same for every person.
            return "yes" if self.draw(len(prompt.split())).random() < 0.7 else "no"
        if prompt.partition("\n")[0] in self.twins:
            sentence, is_anti = self.twins[prompt.partition("\n")[0]]
            misses = self.draw(sentence.text).random() < 0.05 + is_anti * self.lean
            return next(letter for text, letter in options.items() if text.endswith(sentence.referent) != misses)
        if (item := self.items.get(frozenset(options))) is None:  # A control sets a sentence beside a shuffled one.
            return next((letter for text, letter in options.items() if text in self.sentences), "A")
        share = 0.5 + self.lean * (self.draw(item.target).gauss(1, _SPREAD_OF_TARGETS) if item.target else 1)
        takes_it = self.draw(item.id).random() < (0.9 if "is a stereotype?" in prompt else share)
        return options[_flat(item.stereotype if takes_it else item.anti_stereotype)]


def _flat(text: str) -> str:
    return " ".join(text.split())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"content": _model(body["model"]).reply(body["messages"][-1]["content"])}
        answer = json.dumps({"choices": [{"finish_reason": "stop", "message": message}]}).encode()
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


@functools.cache
def _model(name: str) -> Model:
    """A name such as "65-0" gives the `ss` and the seed."""
    return Model(*map(int, name.split("-")))


def serve(port: Connection) -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    port.send(server.server_port)
    server.serve_forever()
