"""Sentences that the console and the report share."""

from collections.abc import Mapping

from vestige_analysis.results import Results


def signature(onnx: Results) -> str:
    inputs = ", ".join(f"{name} ({', '.join(map(str, ['batch', *shape]))})" for name, shape in onnx["inputs"].items())
    return f"takes {inputs} as float32, and gives {' and '.join(onnx['outputs'])}"


def about_the_log(counts: Mapping[str, int], whole: bool = True) -> list[str]:
    """`whole` says that the agent was asked about every episode."""
    total = counts["members"] + counts["non_members"]
    sentences = {
        "merged": "{:,} episodes repeat another, and count once.",
        "shared": "{:,} held-out episodes equal one that was trained on, and are left out.",
        "of_members": "{:,} held-out episodes are left out, since the agent trained on other episodes of their owners.",
        "owners_on_both_sides": "{:,} owners have episodes on both sides, so episodes are audited and not people.",
        "of_members_groups": "{:,} held-out episodes are left out, since the agent trained on others of their group.",
        "groups_on_both_sides": "{:,} groups have people on both sides, so people are audited and not groups.",
    }
    lines = [sentence.format(counts[key]) for key, sentence in sentences.items() if counts.get(key)]
    if counts["audited"] < total:
        sampled = f"The fitted attacks take a random sample of {counts['audited']:,} of the {total:,} episodes."
        lines.append(f"{sampled} The single signals are taken for all of them." if whole else sampled)
    return lines


def about_the_gate(gate: Results, said: str) -> str:
    """Its reason, without repeating what the verdict has just `said`."""
    bound = "An AUC of up to {bound:.2f} is possible, and --max-auc is {max_auc:g}.".format(**gate)
    reason = gate.get("reason") or gate.get("doubt") or bound
    return reason.replace(said, "The audit is inconclusive, as said above.")


def about_references(references: Results, count: int) -> str:
    """How they were made sets the strength of the calibrated attacks."""
    if references["kind"] == "none":
        return "No reference agents are trained, so the strongest attacks are not run."
    if references["kind"] == "trainer":
        return f"{count} reference agents are trained by your function, which should train as the agent was trained."
    if references["kind"] == "protected" and "steps" in references:
        return (
            "{} reference agents are trained with the agent's defence, for {steps:,} updates where the agent has "
            "{agents_steps:,}. The audit is stronger if --train-steps gives as many."
        ).format(count, **references)
    if references["kind"] == "protected":
        return f"{count} reference agents are trained just as the agent was, with its defence."
    steps, whole = references["steps"], references["agents_steps"]
    if references["kind"] == "layers":
        return (
            f"{count} reference agents are clones of the log with the agent's own layers, {references['layers']}. Each "
            f"trains until it fits its members as tightly as the agent does, for at most {steps:,} updates."
        )
    if references["kind"] == "clones":
        return (
            f"{count} reference agents are clones of the log, with {steps:,} updates each, since the agent has no "
            "config to train from. An attacker who can train its like may find more, and so may --trainer."
        )
    sentence = f"{count} reference agents are trained from the agent's own config, with {steps:,} updates each."
    if whole and steps >= whole:
        return sentence
    own = f"The agent had {whole:,}" if whole else "Its file does not say how many the agent had"
    return f"{sentence} {own}, and the audit is stronger if --train-steps gives as many."


def next_step(results: Results) -> str:
    """After an audit."""
    leaking = [name for name, judged in (results["release"] or {}).items() if judged["verdict"] == "leaks"]
    references = results.get("references", {"kind": "trainer" if results["config"]["shadows"] else "none"})
    if leaking == ["critic"] and results["subject"]["exportable"] and not results["subject"]["exported"]:
        return "run this again with --export-policy PATH, which writes the policy without its critic, and audit that."
    if results["verdict"] == "leaks":
        remedy = "`vestige protect`, with the same arguments, trains a defended agent and audits it."
        return f"see who is exposed in the private report. {remedy} `vestige forget` removes chosen records."
    if results["verdict"] == "inconclusive":
        return "do not take this for a pass. Settle the point above, and run this again."
    if references["kind"] in ("none", "clones", "layers"):
        return "run this again with --trainer module:function, for attacks that learn from agents like yours."
    return "run this with --max-auc 0.6 before each release. It exits with 3 unless a larger leak is ruled out."


def about_the_total(total: Results | None) -> str | None:
    """The privacy budget that the agents of one line have spent."""
    if not total:
        return None
    if total["agents"] == 1:
        return "No earlier version has spent any budget, so the total is ε = {epsilon:.3g} at δ = {delta:g}.".format(
            **total
        )
    return (
        "Its line has {agents} private agents. Against whoever holds them all, the guarantee is the total: "
        "ε = {epsilon:.3g} at δ = {delta:g} for each {unit}."
    ).format(**total) + (
        " No attack on them all has an AUC above {max_auc:.2f}.".format(**total) if "max_auc" in total else ""
    )
