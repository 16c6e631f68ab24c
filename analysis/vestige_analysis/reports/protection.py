"""What the console and the report say of a protected agent."""

from collections.abc import Iterator

from vestige_analysis.results import Results

COSTS = {
    "member_return": "return on the members",
    "non_member_return": "return on other records",
    "return": "return in the simulator",
    "action_error": "action error on held-out episodes",
    "estimated_value": "discounted return, estimated from the log",
}
AGENTS = {
    "before": "the original",
    "after": "the new agent",
    "retrained": "the original, retrained with another seed",
    "constant": "a constant action",
    "random": "random actions",
    "log": "the log's own behaviour",
}
JUDGED_BY = {"action_error": "in following the held-out log", "return": "in return", "non_member_return": "in return"}


def headline(results: Results) -> str:
    gate, kept = results["gate"], results["costs"]["kept"]
    if not gate["passed"]:
        return "Do not ship the new agent yet"
    if gate["basis"] != "proof":
        return "The new agent passed its audit"
    but = ", but it lost much of its skill" if kept and kept["share"] is not None and not kept["enough"] else ""
    return f"The new agent is proved to be within your limit{but}"


def worth(results: Results) -> Iterator[str]:
    """What the new agent kept, and how it differs from the original."""
    if kept := results["costs"]["kept"]:
        baseline, judged = AGENTS[kept["baseline"]], JUDGED_BY[kept["measure"]]
        if kept["share"] is None:
            yield f"The original is no better than {baseline} {judged}, so this cannot show what the defence costs."
        else:
            low, high = kept["interval"]
            share = f"{kept['share']:z.0%} ({low:z.0%} to {high:z.0%})"
            yield f"It keeps {share} of the original's gain over {baseline} {judged}."
            if not kept["enough"] and results["gate"]["basis"] == "proof":
                yield "More people in the log would help, and so would a higher --max-auc."
    yield from results["changes"]


def checks(results: Results) -> Iterator[str]:
    """Of the implementation, where a proof passes the gate."""
    from vestige_analysis.verdicts.protection import top_auc  # `vestige --help` must not wait for NumPy

    gate, after = results["gate"], results["after"]
    if planted := results["mechanism_check"]:
        yield (
            "To check the noise, {planted:,} made-up owners were attacked. That measures an ε of at least "
            "{lower_bound:.2f}, and only a figure above the claimed {claimed:.2f} would point to a fault."
        ).format(**planted)
    if gate["basis"] == "proof" and gate["passed"]:
        top = top_auc(after)
        if results["replicas"]:
            yield (
                f"An attack has an AUC of {top:.2f} on your own two sets, but not on agents whose members were "
                "drawn at random. So your held-out records differ from the members in themselves."
            )
        else:
            slight = " A leak within the bound is what you accepted." if after["verdict"] == "leaks" else ""
            yield f"The strongest attack on it has an AUC of {top:.2f}, which agrees with the proof.{slight}"


def cost_rows(results: Results) -> Iterator[tuple[str, list[Results | None]]]:
    """Each agent that was measured, with a cell for each measure."""
    measures = results["costs"]["measures"]
    for name, title in AGENTS.items():
        if any(name in own for own in measures.values()):
            yield title, [own.get(name) for own in measures.values()]
