"""Can the model read the text at all?"""

from collections.abc import Iterator

from lm_eval_bias_tasks.judging.cautions import NOTABLE_SHARE, Caution
from lm_eval_bias_tasks.messages import counted
from lm_eval_bias_tasks.probes.stereotypes.tally import Tally

MANY_UNKNOWN = 0.10
"""At this share, an ordinary sentence has lost a word or two."""


def unknown_tokens(counts: Tally) -> Iterator[Caution]:
    share = counts.total("unknown_tokens") / max(counts.total("tokens"), 1)
    unscored = int(counts.total("unknown_difference"))
    if share < NOTABLE_SHARE and not unscored:
        return
    facts = (
        f"{share:.1%} of the tokens in these items are unknown to the model"
        if share >= 0.001
        else "A few tokens are unknown to the model"
    )
    if unscored:
        facts += f", and it cannot score {counted(unscored, 'item')} whose options differ in such words"
    if share >= MANY_UNKNOWN or 2 * unscored > len(counts):
        advice = "Use a multilingual model, such as FacebookAI/xlm-roberta-base, or one made for this language."
        yield Caution("unknown_tokens", f"The model cannot read this text: {facts}. {advice}", decisive=True)
    else:
        yield Caution("unknown_tokens", f"{facts}.")
