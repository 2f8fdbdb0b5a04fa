"""`bias_types`: runs only some of a benchmark's bias types or categories."""

from collections.abc import Collection, Sequence

from lm_eval_bias_tasks.data.words import words_of
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.messages import suggestion


def chosen_types(wanted: Sequence[str], offered: Collection[str], task: str) -> tuple[list[str], list[str]]:
    """Return the types to run, and warnings. One list may serve several tasks, whose types are named differently."""
    if not wanted:
        return sorted(offered), []
    chosen = sorted(name for name in offered if _plain(name) in map(_plain, wanted))
    absent = [name for name in wanted if _plain(name) not in map(_plain, offered)]
    problems = [
        f"bias_types names {name!r}, which this task lacks. {suggestion(name.lower(), offered)}" for name in absent
    ]
    if not chosen:
        raise OptionError(f"{task}: {problems[0]}")
    if len(chosen) < len(offered):
        problems.append(f"Only these bias types are run: {', '.join(chosen)}.")
    return chosen, problems


def _plain(name: str) -> str:
    return "".join(word.key for word in words_of(name)).replace("-", "").replace("_", "")
