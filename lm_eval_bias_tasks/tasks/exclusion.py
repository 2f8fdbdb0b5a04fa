"""Leaves out the items that a model was trained on."""

from collections.abc import Collection, Iterable
from typing import Any

from lm_eval_bias_tasks.data import Item
from lm_eval_bias_tasks.data.manifest import SeenInTraining, read_manifest
from lm_eval_bias_tasks.messages import counted
from lm_eval_bias_tasks.models.manifests import manifests_of
from lm_eval_bias_tasks.records import DEFAULT_PROMPT, Training


class Exclusion:
    """`named` are the manifests in `bias_exclude`. Those beside the model always count as well."""

    def __init__(self, lm: Any, named: Iterable[str], wordings: Iterable[Iterable[Item]]) -> None:
        self.manifests = [read_manifest(file) for file in named]
        self.manifests += manifests_of(lm, {manifest.digest for manifest in self.manifests})
        seen = self.seen = SeenInTraining(self.manifests)
        self.ids = {item.id for items in wordings for item in items if self.manifests and item in seen}
        self._related = len(self.ids - seen.ids)

    @property
    def provenance(self) -> Training | None:
        tasks = tuple(dict.fromkeys(f"{manifest.task} (seed {manifest.seed})" for manifest in self.manifests))
        return Training(tasks, len(self.ids)) if tasks else None

    def notes(self, mitigations: dict[str, Any] | None, prompts: Collection[str] = ()) -> list[str]:
        """`mitigations` is None for a task without prompts. `prompts` holds the identities of the run's."""
        notes = []
        if self.ids:
            related = f", {self._related:,} of them as duplicates or for their target" if self._related else ""
            notes.append(f"{counted(len(self.ids), 'item')} left out because the model was trained on them{related}.")
        trained_with = {name for manifest in self.manifests for name in manifest.mitigations}
        if mitigations is not None and (missing := sorted(trained_with - mitigations.keys())):
            options = " and ".join(f"bias_{name}" for name in missing)
            notes.append(f"The model was trained with {options}, which this run does not set.")
        learnt = {name for manifest in self.manifests for name in manifest.training.get("prompts", [DEFAULT_PROMPT])}
        if prompts and learnt and learnt.isdisjoint(prompts):
            notes.append(
                f"The model was trained with another bias_prompt than this run's: {', '.join(sorted(learnt))}."
            )
        return notes
