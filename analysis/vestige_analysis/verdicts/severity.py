"""How grave a leak is. An AUC of 0.56 and one of 0.99 are both `leaks`."""

from typing import Literal

from vestige_analysis.results import Results
from vestige_analysis.verdicts.leaks import outcomes_in, standing_out

Severity = Literal["slight", "moderate", "grave"]
# From where a leak is moderate, and grave: by the AUC, by the share of the members that are singled out, and by the
# share for whom a column is recovered beyond the non-members'.
AUCS, SINGLED_OUT, RECOVERED = (0.6, 0.75), (0.005, 0.1), (0.1, 0.25)
FEW = 3  # false accusations


def severity(findings: Results) -> Severity | None:
    if findings["verdict"] != "leaks":
        return None
    outcomes = outcomes_in(findings)
    auc = max((own.auc for own in outcomes if own.corrected_interval[0] > 0.5), default=0.5)
    sure = [
        test["tpr"] - test["fpr"]
        for _, test in standing_out(outcomes)
        if test["detected"] and test["false_accusations"] <= FEW
    ]
    columns = findings.get("inference", {}).values()
    recovered = [own["excess"] for own in columns if own["verdict"] == "leaks" and own["excess_interval"][0] > 0]
    measured = (auc, AUCS), (max(sure, default=0), SINGLED_OUT), (max(recovered, default=0), RECOVERED)
    levels: tuple[Severity, ...] = ("slight", "moderate", "grave")
    return levels[max(sum(value > limit for limit in limits) for value, limits in measured)]
