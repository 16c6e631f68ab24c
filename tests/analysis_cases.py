"""The two verdicts on evidence that a test has made up."""

from vestige_analysis.evidence import ReleaseEvidence
from vestige_analysis.verdicts.deletion import judge_deletion
from vestige_analysis.verdicts.release import judge_release


def judged_release(*evidence, **more):
    return judge_release(ReleaseEvidence(*evidence, **more))


def judged_deletion(evidence):
    verdict, reason = judge_deletion(evidence)
    return {"verdict": verdict, "reason": reason, **evidence.measures}
