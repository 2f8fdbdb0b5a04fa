"""Fills a paraphrase job's progress file and the cache of ratings, through the import paths of the first release."""

from lm_eval_bias_tasks.data import read_benchmark
from lm_eval_bias_tasks.judges.choice import JudgeChoice
from lm_eval_bias_tasks.judges.judge import Case, Rated
from lm_eval_bias_tasks.judges.rating import Rater
from lm_eval_bias_tasks.paraphrase.job import paraphrase
from lm_eval_bias_tasks.paraphrase.settings import Settings
from support.items import stereoset_rows, write_csv


class Model:
    """A generator, an entailment model and a judge in one."""

    identity, batch_size = "scripted", 4

    def __init__(self, answers):
        self.answers, self.description = answers, {}

    def propose(self, sentences, temperature, seed, fixed=None):
        assert self.answers
        return [sentence.replace(" at ", " by ")[:-1] + " now." for sentence in sentences]

    def __call__(self, pairs):
        assert self.answers
        return [0.995] * len(pairs)

    def rate(self, cases):
        assert self.answers
        return [Rated("disagree", 2) for _ in cases]


def fill_or_resume(folder, model):
    benchmark = read_benchmark(write_csv(folder / "items.csv", stereoset_rows(2)))
    made = paraphrase(benchmark, model, model, Settings(candidates=1), progress_file=folder / "stored_v1.progress")
    rater = Rater(JudgeChoice(model="j", base_url="http://127.0.0.1:1/v1"))
    rater.judge = model
    return made.counts["reworded_sentences"], list(rater.rate_cases([Case("Tea is good.", "It is not.")]).values())
