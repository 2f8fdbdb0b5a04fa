"""What a WinoBias run stores."""

from lm_eval_bias_tasks.records import Choices, ProbeRecord

OPTIONS = ("referent", "other")


class WinoBiasRecord(ProbeRecord, frozen=True, kw_only=True, tag="winobias"):
    """A sentence and its twin. The pronoun of `pro` fits the stereotype of the occupation that it refers to."""

    type: str
    occupation: str
    job_gender: str
    """The gender that the stereotype gives the occupation."""
    is_named_first: bool
    pro: Choices
    anti: Choices
