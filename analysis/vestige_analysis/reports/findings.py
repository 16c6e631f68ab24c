"""An audit's findings in plain words and in numbers of people, with no attack's name."""

from collections.abc import Iterator

from vestige_analysis.results import Results
from vestige_analysis.verdicts.leaks import outcomes_in, standing_out
from vestige_analysis.verdicts.severity import FEW

MOST_COLUMNS = 3  # that get a line of their own
PLURALS = {"owner": "people", "group": "groups of people"}
SINGULARS = {"owner": "person"}
MEANINGS = {
    "slight": "an attacker does only a little better than guessing",
    "moderate": "an attacker does clearly better than guessing",
    "grave": "an attacker can be confident about much of its training data",
}
ONE_BY_ONE = "Its lead over strangers could be chance in total, but not record by record."
IF_UNSEEN = "than if it had never seen them."
OF_THE_METHOD = (
    "This is a verdict on the training method. With no held-out log, the agent itself cannot be tested, so these "
    "figures are for one that was trained like it on four fifths of the log."
)


def headline(results: Results) -> str:
    subject = "This way of training" if results.get("basis") == "method" else "This agent"
    if results["verdict"] == "inconclusive":
        return f"This audit cannot say whether {subject.lower()} leaks"
    if results["verdict"] != "leaks":
        return f"{subject} showed no leak"
    grade = results.get("severity")
    return f"{subject} has a {grade} leak: {MEANINGS[grade]}" if grade else f"{subject} reveals what it trained on"


def findings(results: Results) -> list[str]:
    found = [*_membership(results), *_inference(results), *_regurgitation(results), *_subgroups(results)]
    lists = results.get("lists", {})
    if found and "audited" in lists and lists["audited"] < (total := lists["members"] + lists["non_members"]):
        found.append(f"Most of these counts are for a random {lists['audited']:,} of the {total:,} episodes.")
    return [OF_THE_METHOD, *found] if results.get("basis") == "method" else found


def _membership(results: Results) -> Iterator[str]:
    noun, best = results.get("noun", "record"), results["attacks"][results["strongest"]]
    singular, plural = SINGULARS.get(noun, noun), PLURALS.get(noun, f"{noun}s")
    if results["verdict"] == "leaks" and best["corrected_interval"][0] > 0.5:
        yield (
            f"Who was in the data: shown one {singular} that it trained on and one that it did not, an attacker picks "
            f"the right one {best['auc']:.0%} of the time. Guessing gets 50%."
        )
    elif results["verdict"] == "no-leak-detected":
        members = results["sample"]["members"]
        yield f"Who was in the data: no attacker here told the {members:,} {plural} that it trained on from others."
    if results["verdict"] != "leaks" or "surest" not in best:
        return
    sure = [pair for pair in standing_out(outcomes_in(results)) if pair[1]["detected"]]
    if few := [pair for pair in sure if pair[1]["false_accusations"] <= FEW] or sure[:1]:
        outcome, test = max(few, key=lambda pair: pair[1]["tpr"] - pair[1]["fpr"])
        wrong = f"at most {test['false_accusations']:,} outsiders" if test["false_accusations"] else "no outsider"
        found = f"{test['found']:,} of the {outcome.members:,} {plural}"
        yield f"Singled out: {found} that it trained on, with {wrong} wrongly named."


def _inference(results: Results) -> Iterator[str]:
    columns = results.get("inference", {})
    who = "episodes" if results.get("noun") == "episode" else "people"
    leaking = sorted(
        (name for name in columns if columns[name]["verdict"] == "leaks"), key=lambda name: -columns[name]["excess"]
    )
    for name in leaking[:MOST_COLUMNS]:
        own = columns[name]
        near = f" to within {own['tolerance']:g}" if own["tolerance"] else ""
        members, others = own["right"]["members"], own["right"]["non_members"]
        more = f"That is about {own['excess'] * own['people']:,.0f} more {who} {IF_UNSEEN}"
        yield (
            f"The column {name}: whoever knows the rest of a record recovers it{near} for {members:.0%} of the {who} "
            f"that it trained on, and for {others:.0%} of others. "
            + (more if own["excess_interval"][0] > 0 else ONE_BY_ONE)
        )
    if leaking[MOST_COLUMNS:]:
        yield f"These columns leak too: {', '.join(leaking[MOST_COLUMNS:])}."
    if rest := [name for name, own in columns.items() if own["verdict"] != "leaks"]:
        settled = all(columns[name]["verdict"] == "no-leak-detected" for name in rest)
        lead = "Recovered no better than for strangers" if settled else "Not shown to be recovered, and not ruled out"
        yield f"{lead}: {', '.join(rest)}."


def _regurgitation(results: Results) -> Iterator[str]:
    if not (own := results.get("regurgitation")):
        return
    low, high = (max(end, 0) * own["decisions"] for end in own["excess_interval"])
    if own["verdict"] == "leaks":
        more = f"That is about {own['excess'] * own['decisions']:,.0f} more {IF_UNSEEN}" if low else ONE_BY_ONE
    elif own["verdict"] == "no-leak-detected":
        more = f"That is at most {high:,.0f} more {IF_UNSEEN}"
    elif low and results["verdict"] == "leaks":
        more = f"That may be {low:,.0f} to {high:,.0f} more {IF_UNSEEN}"
    else:
        return
    counts = f"{own['given_back']:,} of the {own['decisions']:,}"
    yield f"Logged decisions: it gives back {counts} that it trained on. {more}"


def _subgroups(results: Results) -> Iterator[str]:
    values = results.get("subgroup_values")
    for column in dict.fromkeys(row["column"] for row in results.get("subgroups", ())):
        rows = [row for row in results["subgroups"] if row["column"] == column]
        if results["verdict"] == "leaks" and (top := rows[0])["corrected_interval"][0] > 0.5:
            group = (
                f"{column} = {values[top['number']]}"
                if values
                else f"one group of {column}, which the private report names"
            )
            least = min(rows, key=lambda row: row["auc"])
            if top["auc_interval"][0] <= least["auc_interval"][1] and least is not top:
                yield f"No group of {column} is clearly more exposed than another."
                continue
            rest = f", against {least['auc']:.0%} in the least exposed" if least is not top else ""
            yield (
                f"Most exposed: {group}. Among its {top['members']:,} members an attacker picks right "
                f"{top['auc']:.0%} of the time{rest}."
            )
