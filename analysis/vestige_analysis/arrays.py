"""The statistics and the report for scores from anyone's pipeline."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from vestige_analysis.attacks.likelihood import likelihood_ratios
from vestige_analysis.errors import UserError
from vestige_analysis.evidence import TOLERATED_AUC, ReleaseEvidence
from vestige_analysis.reports import run_folder
from vestige_analysis.results import header
from vestige_analysis.results.release import AnalysisResult
from vestige_analysis.signals import LEVELS, Scores
from vestige_analysis.stats.controls import agent_free_control, owner_means
from vestige_analysis.stats.exposure import exposure_table
from vestige_analysis.verdicts.release import judge_release

MAX_SCORES = 20_000_000


def analyse(
    scores: Mapping[str, ArrayLike | Scores] | ArrayLike | Scores,
    member: ArrayLike,
    *,
    out: str | Path | None = None,
    ids: ArrayLike | None = None,
    owners: ArrayLike | None = None,
    features: ArrayLike | None = None,
    fair_coins: bool = False,
    tolerated_auc: float = TOLERATED_AUC,
) -> AnalysisResult:
    """Judge the membership scores from any pipeline, with the statistics and the report of a study.

    Args:
        scores: One attack's, or several by name, each with the shape of `member`. Higher means a likelier member.
        member: Whether each record was trained on, of the shape (records,) or (targets, records).
        out: A folder for results.json and the report. Without it, nothing is written.
        ids: Names for the records, which appear only in private/.
        owners: Whose each record is. An owner counts once, by their mean score.
        features: A row for each record that describes it without the agent. If these tell members from non-members,
            so might any attack, and the verdict is `inconclusive`.
        fair_coins: Asserts that an independent fair coin decided each membership, which allows a lower bound on ε.
        tolerated_auc: The leak that `no-leak-detected` must exclude.

    Returns:
        What results.json holds, with the `kind` "analysis".

    Example:
        analyse({"loss": -losses}, member, out="runs/mine")["attacks"]["loss"]["auc"]
    """
    inside = _memberships("member", member)
    named = scores if isinstance(scores, Mapping) else {"attack": scores}
    if not 0 < len(named) * inside.size <= MAX_SCORES:
        raise UserError(f"there must be from 1 to {MAX_SCORES:,} scores, not {len(named) * inside.size:,}")
    if not 0.5 < tolerated_auc < 1:
        raise UserError(f"tolerated_auc must lie between 0.5 and 1, not {tolerated_auc}")
    attacks = {str(name): _scores(f"the scores of {name}", given, inside.shape) for name, given in named.items()}
    names = _labels("ids", np.arange(inside.shape[1]) if ids is None else ids, inside.shape[1])
    commonest, times = Counter(names.tolist()).most_common(1)[0]
    if times > 1:
        raise UserError(f"ids holds {commonest!r} {times} times: a record may count only once")
    described = None if features is None else _numbers("features", features, (1, 2))
    if described is not None and len(described) != len(names):
        raise UserError(
            f"features has {len(described)} rows for {len(names)} records, and needs one row for each record"
        )
    if owners is not None:
        names, index = np.unique(_labels("owners", owners, len(names)), return_inverse=True)
        shares = owner_means(inside, index)
        if len(mixed := names[(shares % 1 > 0).any(0)]):
            raise UserError(
                f"the owner {str(mixed[0])!r} has both members and non-members. An owner counts as one sample, so "
                "all of their records must be on one side"
            )
        inside = shares == 1
        attacks = {name: replace(attack, values=owner_means(attack.values, index)) for name, attack in attacks.items()}
        described = None if described is None else owner_means(np.atleast_2d(described.T), index).T
    if min(inside.sum(1).min(), (~inside).sum(1).min()) < 2:
        raise UserError("every target needs at least 2 members and 2 non-members")

    rows = None if described is None else described.reshape(len(names), -1)
    control, doubt = (None, None) if rows is None else agent_free_control(rows, inside)
    noun = "record" if owners is None else "owner"
    controls = control["surest"] if control else ()
    findings = judge_release(
        ReleaseEvidence(attacks, inside, tolerated_auc, noun, doubt=doubt, controls=controls, fair_coins=fair_coins)
    )
    results: AnalysisResult = {"kind": "analysis", **header("scikit-learn"), **findings, "agent_free_control": control}
    if out is not None:
        table = exposure_table([{"id": name} for name in names.tolist()], attacks, inside, results["strongest"])
        run_folder.prepare(Path(out))
        run_folder.write_run(Path(out), results, {**results, "private": True, "records": table})
    return results


def calibrate(targets: ArrayLike, shadows: ArrayLike, shadow_member: ArrayLike, *, out_only: bool = False) -> Scores:
    """Run the calibrated attack on signals of your own.

    Args:
        targets: The shape of one shadow's signals, or a first axis more for several targets.
        shadows: The shape (shadows, records), or a last axis more for several signals.
        shadow_member: Which records each shadow trained on, of the shape (shadows, records).
        out_only: Use only the shadows that never saw a record. If none has any member, nothing shows which way a
            signal points, so each must be higher for members.

    Returns:
        Scores for `analyse`.

    Example:
        analyse(calibrate(target_losses, shadow_losses, shadow_member), member)
    """
    member, known = _memberships("shadow_member", shadow_member), _numbers("shadows", shadows, (2, 3))
    unknown = _numbers("targets", targets, (known.ndim - 1, known.ndim))
    if known.shape[:2] != member.shape:
        raise UserError(
            f"shadows has the shape {known.shape}, and shadow_member {member.shape}. Both must start with "
            "(shadows, records)"
        )
    if unknown.shape[1 - known.ndim :] != known.shape[1:]:
        raise UserError(f"targets has the shape {unknown.shape}, and one shadow's signals {known.shape[1:]}")
    if member.all() or not (member.any() or out_only):
        raise UserError("shadow_member needs both members and non-members, or only non-members with out_only=True")
    known = known.reshape(*member.shape, -1)
    return likelihood_ratios(unknown.reshape(-1, *known.shape[1:]), known, member, out_only)


def _numbers(name: str, given: ArrayLike, dimensions: tuple[int, ...]) -> np.ndarray:
    try:
        array = np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise UserError(f"{name} must be an array of numbers: {error}") from None
    if array.ndim not in dimensions or not array.size:
        raise UserError(f"{name} has the shape {array.shape}, and needs {' or '.join(map(str, dimensions))} axes")
    if len(bad := np.argwhere(~np.isfinite(array))):
        raise UserError(f"{name} has {array[tuple(bad[0])]} at {bad[0].tolist()}, and must hold only finite numbers")
    return array


def _memberships(name: str, given: ArrayLike) -> np.ndarray:
    array = np.atleast_2d(_numbers(name, given, (1, 2)))
    if not np.isin(array, (0, 1)).all():
        raise UserError(f"{name} must hold only true and false, or 1 and 0")
    return array == 1


def _scores(name: str, given: ArrayLike | Scores, shape: tuple[int, ...]) -> Scores:
    scores = given if isinstance(given, Scores) else Scores(_numbers(name, given, (1, 2)))
    values = np.atleast_2d(_numbers(name, scores.values, (1, 2)))
    if values.shape != shape:
        raise UserError(
            f"{name} have the shape {values.shape}, and member {shape}. Give one score for each entry of member"
        )
    if scores.needs not in (None, *LEVELS):
        raise UserError(f"{name}: needs must be one of {', '.join(LEVELS)}, not {scores.needs!r}")
    threshold = None if scores.threshold is None else _numbers(f"{name}: threshold", scores.threshold, (0,)).item()
    return replace(scores, values=values, threshold=threshold)


def _labels(name: str, given: ArrayLike, records: int) -> np.ndarray:
    labels = np.asarray(given).astype(str)
    if labels.shape != (records,):
        raise UserError(
            f"{name} has the shape {labels.shape}, and there are {records} records. Give one entry for each record"
        )
    return labels
