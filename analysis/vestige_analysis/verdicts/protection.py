"""The gate of `protect`: whether the new agent may be shipped, and if not, what would help."""

from vestige_analysis.results import Results
from vestige_analysis.results.audit import ProtectionGate
from vestige_analysis.verdicts.leaks import outcomes_in, standing_out

STRONGER = {
    "remix": "More members would help, and with hundreds of them --epsilon 8 gives a guarantee.",
    "dp-sgd": "A lower --epsilon would help.",
}
OTHERWISE = "A stronger method would help: remix where it applies, or dp-sgd."
TO_LEARN = {"dp-sgd": "More members, or a higher --epsilon, would help."}
LONGER = "Train it longer, with --set recipe.max_frames=N or on a log --train-steps N."


def top_auc(findings: Results) -> float:
    return max(attack["auc"] for attack in findings["attacks"].values())


def undecided(audit: Results) -> bool:
    """Nothing speaks against the agent, but its records are too few to show the bound."""
    return not audit["gate"]["passed"] and not _objection(audit)


def gate(method: str, after: Results, replicas: Results | None, copy: Results | None, learned: bool) -> ProtectionGate:
    """`replicas` pool the agent with others that were made in the same way. `copy` audits it in its own format."""
    stronger, decisive = STRONGER.get(method, OTHERWISE), (replicas or after)["gate"]
    shown = f"every attack's AUC is shown to be under {decisive['bound']:.2f}"
    if not learned:
        reason = "The new agent kept less than half of what the original learned, so a failed attack shows little."
        advice = TO_LEARN.get(method, LONGER)
    elif objection := _objection(after):
        in_doubt = after["gate"]["doubt"] and after["verdict"] != "leaks"
        reason, advice = objection, "Settle that first." if in_doubt else stronger
    elif not decisive["passed"]:
        reason = decisive["reason"]
        advice = stronger if replicas and _objection(replicas) else "More records or --shadows would settle it."
    elif copy and (objection := _objection(copy)):
        reason = f"The ONNX file passes, and the copy in your own format does not. {objection}"
        advice = "Ship the ONNX file alone."
    elif replicas:
        count = replicas["sample"]["targets"] - 1
        reason = (
            f"No attack found a leak in this agent. Its records are too few to bound one, but over it and {count} "
            f"agents that the method made from other members, {shown}."
        )
        advice = None
    else:
        reason, advice = f"For this very agent, {shown}.", None
    return {
        "max_auc": decisive["max_auc"],
        "bound": decisive["bound"],
        "basis": "method" if replicas else "agent",
        "passed": not advice,
        "reason": reason,
        "advice": advice,
    }


def _objection(audit: Results) -> str | None:
    """Why its gate fails, unless that is only for want of records."""
    gate = audit["gate"]
    if gate["passed"]:
        return None
    if audit["verdict"] == "leaks" or gate["doubt"] or standing_out(outcomes_in(audit), gate["max_auc"]):
        return gate["reason"]
    top = top_auc(audit)
    return f"An attack reached an AUC of {top:.2f}." if top >= gate["max_auc"] else None
