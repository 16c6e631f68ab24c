"""The verdict on a deletion: of maps or of episodes, for one request or for a method in a study."""

from vestige_analysis.evidence import DeletionEvidence
from vestige_analysis.results.deletion import PersonFindings

VERDICTS = ("still-detectable", "inconclusive", "not-detectable", "exact")  # from the worst to the best
CLEARED = VERDICTS[2:]
SUSPICIOUS = 0.95  # a person's place among the never seen that prevents `not-detectable`
EXACT = "The agent never trained on the removed {}, and neither did its scalers or its optimiser."
EXACT_BY_FUNCTION = (
    "Your training function made this agent, and was given only what is retained. Vestige cannot see whether the "
    "function also uses something that was fitted earlier, such as a scaler or first weights."
)


def judge_deletion(evidence: DeletionEvidence) -> tuple[str, str]:
    """The verdict and its reason."""
    noun, (low, high), farthest = evidence.noun, evidence.excess, max(map(abs, evidence.excess))
    if evidence.exact:
        return "exact", evidence.exact.format(noun)
    if evidence.kept_value:
        return "still-detectable", "A scaler in the agent's file still holds a removed episode's value."
    if evidence.doubt:
        return "inconclusive", evidence.doubt
    if evidence.detected_by:
        finding = f"the agent treats the removed {noun} unlike ones that it never saw"
        return "still-detectable", f"The {evidence.detected_by} test shows that {finding}."
    if evidence.person:
        return _for_one_person(evidence.person, evidence.obstacle)
    if not evidence.original_detected:
        finding = f"Even the original cannot be shown to have seen the {noun}"
        return "inconclusive", f"{finding}, so finding nothing here shows nothing."
    if evidence.obstacle:
        return "inconclusive", evidence.obstacle
    if farthest > evidence.margin:
        found = "The original was detected and this agent was not."
        if not low <= 0 <= high:
            found = "The evidence points to a remaining trace, though no test passes once corrected for their number."
        return "inconclusive", (
            f"{found} Its AUC may be {farthest:.2f} from that of an agent which never saw the {noun}, and the "
            f"margin is {evidence.margin:g}. More {noun} would narrow that."
        )
    return "not-detectable", (
        f"The original was detected. This agent was not, it still works, and its AUC is within {farthest:.2f} of that "
        f"of an agent which never saw the {noun}."
    )


def _for_one_person(found: PersonFindings, obstacle: str | None) -> tuple[str, str]:
    trial, place = found["trial"], found["after"]["percentile"]
    if odd := found["stands_out_in"]:
        return "still-detectable", f"In the {odd[0]} test, the person still stands out from people who were never seen."
    if trial["detected_by"]:
        return "still-detectable", (
            f"The method does not work on this log: after it, the {trial['detected_by']} test still tells stand-in "
            "owners who were removed from ones who were never seen."
        )
    doubts = {
        "The person does not stand out, but that alone is weak evidence, and no ledger names a method that could be "
        "tried on stand-in owners.": not trial["after"],
        "Even before the method, stand-in owners cannot be told from people who were never seen, so finding nothing "
        "afterwards shows nothing.": not trial["original_detected"],
        "The original does not show the people who stay, though the stand-in agents show theirs. It may have been "
        "trained otherwise than they were.": found["members"]["auc_interval"][0] <= 0.5,
        str(obstacle): bool(obstacle),
        f"On {trial['owners']:,} stand-in owners, the method cannot be shown to bring the AUC within "
        f"{trial['margin']:.2f} of 0.5. A log with more owners would narrow that.": not trial["cleared"],
        f"The method works on stand-in owners, but this person still scores above {place:.0%} of people who were never "
        "seen. One in twenty does so by chance.": place > SUSPICIOUS,
    }
    if doubt := next(filter(doubts.get, doubts), None):
        return "inconclusive", doubt
    return "not-detectable", (
        "The person now scores like people who were never seen, the same method leaves no detectable trace of "
        f"{trial['owners']:,} stand-in owners, and the agent still works."
    )
