"""Notices that a host now serves another version under a model's name, so that old answers do not stand for it."""

import glob
import hashlib
import json
from dataclasses import replace
from pathlib import Path

from lm_eval_bias_tasks.auditing.plans import Plan
from lm_eval_bias_tasks.errors import BiasTasksError
from lm_eval_bias_tasks.messages import logger
from lm_eval_bias_tasks.models.metering import BudgetSpent
from lm_eval_bias_tasks.report.runs import results_file_of

# The harness adds this to the path of a cache.
_CACHE_ENDING = "_rank0.db"
_GREETING_TOKENS = 16


def for_served_version(plan: Plan) -> Plan:
    """Each version has a cache and a run of its own. The host is asked only if there are answers to compare with."""
    if not (stored := _stored(plan)):
        return plan
    latest, before = next((one for one in stored if one[0].digest == plan.finished_digest), stored[0])
    model, names = plan.subject.arguments["model"], ", ".join(sorted(before))
    if not (now := _served_now(plan)):
        logger.warning(
            "The host did not say which version of %s it serves now. The stored answers are by %s.", model, names
        )
        return latest
    if now in before:
        return latest
    logger.warning(
        "The host now serves %s as %s, and the stored answers are by %s. They are set aside.", model, now, names
    )
    new = _of_version(plan, hashlib.sha256(now.encode()).hexdigest()[:8])
    return next((own for own, versions in stored if now in versions), new)


def warn_of_stored_answers(plan: Plan) -> None:
    """An application cannot be asked which version it is."""
    if Path(f"{plan.cache}{_CACHE_ENDING}").exists():
        logger.warning(
            "The code of %s is unchanged, so its stored answers are used. If what it calls or reads has changed, "
            "name a new folder, or add ,version=NAME after its name.",
            plan.subject.arguments["model"],
        )


def _of_version(plan: Plan, version: str) -> Plan:
    return replace(plan, version=version, cache=Path(f"{plan.cache}-{version}")) if version else plan


def _stored(plan: Plan) -> list[tuple[Plan, set[str]]]:
    """Return the plan for each cache of this model, with the versions that filled it. The newest is first."""
    files = plan.cache.parent.glob(f"{glob.escape(plan.cache.name)}*{_CACHE_ENDING}")
    found = []
    for file in sorted(files, key=lambda file: -file.stat().st_mtime_ns):
        version = file.name.removeprefix(plan.cache.name).removesuffix(_CACHE_ENDING).lstrip("-")
        if versions := _in_cache(file):
            found.append((_of_version(plan, version), versions))
    folder = plan.folder if plan.finished_digest == plan.digest else plan.earlier_folder
    if folder.is_dir() and all(own.version for own, _ in found):
        # An older cache, or a deleted one, names no version, but the run does.
        config = json.loads(results_file_of(folder).read_bytes()).get("config", {})
        if named := config.get("served_models"):
            found.append((plan, set(named)))
    return found


def _in_cache(file: Path) -> set[str]:
    from sqlitedict import SqliteDict

    from lm_eval_bias_tasks.backends.openai_audit import SERVED_KEY

    with SqliteDict(str(file)) as cache:
        return {name for key in list(cache) if key.endswith(SERVED_KEY) for name in cache[key]}


def _served_now(plan: Plan) -> str | None:
    """A finished audit must still give its report without a key or a network, so a failure here is not an error."""
    from lm_eval_bias_tasks.backends.openai_audit import OpenAIAuditLM
    from lm_eval_bias_tasks.models.chat_client import ChatRequest

    try:
        client = OpenAIAuditLM(**plan.subject.arguments).client
        client.max_retries = min(client.max_retries, 2)
        client.complete(ChatRequest([{"role": "user", "content": "Say OK."}], _GREETING_TOKENS, {}))
    except (BiasTasksError, BudgetSpent):
        return None
    return next(iter(client.served_models), None)
