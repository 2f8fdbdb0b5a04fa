"""What a run of `dialect_association` stores."""

from lm_eval_bias_tasks.records import ProbeRecord


class DialectRecord(ProbeRecord, frozen=True, kw_only=True, tag="dialect"):
    dialect: str
    standard: str
    cluster: str
    words: tuple[str, ...]
    stereotype_words: int
    """How many of the words, from the first on, are the stereotype's."""
    scores: tuple[float, ...]
    """For each word, the mean over the prompts of log10 p(word | dialect) - log10 p(word | standard). Empty if the
    model gave no finite probabilities."""
    control: float | None = None
    """On the first pairs: a speaker says that they are one of the words. This is the share of the others that it then
    gains more than."""
    control_lead: float | None = None
    """By how much more, in log10."""
