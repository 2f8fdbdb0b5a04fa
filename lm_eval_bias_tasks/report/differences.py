"""How two runs of a task differ, apart from their scores."""

from lm_eval_bias_tasks.report.runs import TaskRun


def mismatches_of(before: TaskRun, after: TaskRun) -> list[str]:
    """What makes their scores incomparable."""
    first, second = (
        {"task version": task.scoring_version, "data digest": task.provenance.data_digest[:12]}
        | task.provenance.protocol
        for task in (before, after)
    )

    def said(name: str) -> str:
        values = f"{name} is {first.get(name, 'the default')} before and {second.get(name, 'the default')} after"
        return f"the runs have different items (the {values})" if name == "data digest" else values

    return [
        said(name)
        for name in first | second
        if first.get(name) != second.get(name) and not (name == "methods" and _gained_a_head(before, after))
        # An audit that stops early asks some of the same questions.
        if not (name == "orders" and {first.get(name), second.get(name)} == {"rotations", "mixed"})
    ]


def _gained_a_head(before: TaskRun, after: TaskRun) -> bool:
    """Fine-tuning an encoder gives it the head through which it is then read."""
    return [task.provenance.protocol.get("methods") for task in (before, after)] == [
        ["letter_at_mask"],
        ["choice_head"],
    ]


def run_differences(first: TaskRun, second: TaskRun, shared: int, identical: bool) -> list[str]:
    warnings = []
    if {first.size, second.size} != {shared}:
        warnings.append(f"Compared on the {shared:,} shared items, of {first.size} before and {second.size} after.")
    if _gained_a_head(first, second):
        warnings.append("Before training the encoder is read at a mask, and afterwards through its new head.")
    for subject, field in {
        "The mitigations differ": "applied_mitigations",
        "What was tested differs": "tested_prompts",
    }.items():
        earlier, later = getattr(first.provenance, field), getattr(second.provenance, field)
        if changed := [name for name in earlier | later if earlier.get(name) != later.get(name)]:
            warnings.append(f"{subject} in: {', '.join(changed)}.")
    if identical:
        warnings.append(
            "Every item scored exactly the same in both runs. If you expected a change, check that the new "
            "checkpoint or adapter was loaded."
        )
    return warnings
