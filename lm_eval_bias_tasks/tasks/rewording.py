"""Gives a `_paraphrased` task its items."""

from lm_eval_bias_tasks.data import Benchmark, Item
from lm_eval_bias_tasks.data.store import is_standard
from lm_eval_bias_tasks.errors import DataError, OptionError
from lm_eval_bias_tasks.paraphrase import frozen_paraphrases, read_paraphrases
from lm_eval_bias_tasks.paraphrase.sets import LIGHT
from lm_eval_bias_tasks.settings.options import TaskOptions


class Rewording:
    def __init__(self, benchmark: Benchmark, originals: dict[str, Item], options: TaskOptions) -> None:
        title = benchmark.probe.title
        files = [name for name in options.paraphrases if name != LIGHT]
        given = [found for found in map(read_paraphrases, files) if found.benchmark == benchmark.name]
        if len(given) > 1:
            raise OptionError(f"bias_paraphrases names {len(given)} files for {title}. Give one per benchmark.")
        chosen = given[0] if given else frozen_paraphrases(benchmark.name, LIGHT in options.paraphrases)
        self.items = {item_id: chosen.apply(item) for item_id, item in originals.items()}
        self.fields = {
            item_id: tuple(f for f in item.text_fields if getattr(item, f) != getattr(self.items[item_id], f))
            for item_id, item in originals.items()
        }
        if not any(self.fields.values()):
            source = benchmark.name if is_standard(benchmark) else benchmark.file
            raise DataError(
                f"{'The file in bias_paraphrases' if given else 'The frozen set'} rewords no item of {source}. Run "
                f"`lm-eval-bias paraphrase {source} -o paraphrases.json`, and give that file as bias_paraphrases."
            )
        self.protocol = {
            "paraphrases": f"{'custom' if given else 'frozen'} set {chosen.digest[:12]}, {chosen.authorship}"
        }
        self.notes = []
        if files and not given:
            self.notes.append(f"bias_paraphrases has no file for {title}, so the frozen set is used.")
        if chosen.data_digest not in (None, benchmark.digest):
            self.notes.append("The paraphrases were made for other items. Those that they lack stay as they are.")
