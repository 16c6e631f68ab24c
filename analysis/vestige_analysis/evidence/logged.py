"""The evidence on an agent that was asked about a log, with the controls that two sets of logged episodes need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from vestige_analysis.attacks.single_signals import SingleSignals, z_scores
from vestige_analysis.evidence import FALSE_ALARMS, TOLERATED_AUC, ReleaseEvidence
from vestige_analysis.evidence.played import BETTER_SHADOWS, LOOSER, WEAK_SHADOWS, Origin, Sample
from vestige_analysis.results.release import ActionErrors, ByEpisode, Control, CorrectedAuc
from vestige_analysis.signals import Scores, Shadow, Signals
from vestige_analysis.stats import intervals
from vestige_analysis.stats.controls import guessed_from_features, measured_control, owner_means
from vestige_analysis.stats.fit import clearly_worse, follows
from vestige_analysis.stats.log_controls import differing_features, residuals, thinned

CLEAR = 0.999  # a control this sure withholds any verdict, so it must seldom be so by chance
CONTROLS = {
    "features": "the episodes' own numbers tell the two sides apart",
    "actions": "the logged actions follow the observations in another way",
    "outcomes": "the rewards and next observations follow the actions in another way",
}
ADVICE = (
    "So an attack's success would prove nothing. Hold out episodes from the same time and place as the training "
    "data, at best at random."
)
FED_WRONGLY = (
    "So it may be fed wrongly, which would hide a leak: check the columns' order, units and normalisation. If it "
    "leaves the log on purpose, measure that error in your own code, and pass it as --expected-error."
)
SWAPPED = " The agent follows the non-members clearly better than the members: check that the two are not swapped."
SPLIT_BY: dict[str | None, str] = {
    "episode": "Most owners have episodes on both sides, so whether a person can be told from others was not tested. "
    "Hold out whole owners.",
    "owner": "Most groups have people on both sides, so the agent has seen something of the non-members too, which "
    "hides a leak. Hold out whole groups.",
}
LOOSER_CRITIC = np.log(2)  # in the logarithm of its squared error, which varies much between runs
ONLY_EPISODES = (
    "An attack tells the episodes that were trained on from the others. More owners might show it for people."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class LoggedSample(Sample):
    observations: np.ndarray  # a row for each step
    discrete: bool
    names: Sequence[str]  # of the features
    split_by: str | None  # "episode" or "owner", if the log has owners or groups and they are not what was held out
    expected_error: float | None  # of the agent's actions on its members, as the user measured it


@dataclass(frozen=True, eq=False)
class WholeLog:
    """Every episode, of which the attacks that need shadows may take only a sample."""

    member: np.ndarray  # for each episode
    unit: np.ndarray
    lengths: np.ndarray
    observations: np.ndarray  # a row for each step
    actions: np.ndarray

    @property
    def inside(self) -> np.ndarray:
        return owner_means(self.member[None], self.unit) == 1


def logged_evidence(
    by_unit: Mapping[str, Scores],
    by_record: Mapping[str, Scores],
    singles: SingleSignals,
    sample: LoggedSample,
    whole: WholeLog,
    target: Signals,
    shadows: Sequence[Shadow],
    origin: Origin,
    max_auc: float | None,
    unchecked: str | None,
) -> ReleaseEvidence:
    unexplained, plain_errors = _plain_models(sample, target)
    control, doubt = _controls(sample, unexplained)
    control["predictable"] = _predictable(whole, sample.discrete)
    episodes = _by_episode(by_record, sample) if sample.noun != "episode" else None
    on_their_own = [_error(shadow.signals, shadow.member) for shadow in shadows]
    utility: ActionErrors = {
        "member_error": _error(target, sample.member),
        "non_member_error": _error(target, ~sample.member),
        "reference_error": float(np.mean(on_their_own)) if shadows else None,
    }
    unfit = unchecked or _unfit(target, shadows, origin, sample) or _fits_badly(target, sample, plain_errors, utility)
    unfit = unfit or SPLIT_BY.get(sample.split_by)
    unfit = unfit or _weak_shadows(target, sample, on_their_own, origin)
    if episodes and _shows_only_episodes(episodes, by_unit, sample):
        unfit = unfit or ONLY_EPISODES
    controls = [*control["each"].values(), control["predictable"]]
    backwards = intervals.auc(sample.means(target.behaviour["action_error"][None]), sample.inside[None])
    return ReleaseEvidence(
        by_unit,
        sample.inside[None],
        max_auc or TOLERATED_AUC,
        doubt=doubt,
        unfit=unfit,
        controls=[test for measured in controls for test in measured["surest"]],
        control_auc=max(0.5, *(measured["auc_interval"][1] for measured in control["each"].values())),
        single_signals=(singles.scores, singles.member),
        access=target.access,
        noun=sample.noun,
        gated=bool(max_auc),
        remark=SWAPPED if not doubt and backwards.interval(CLEAR)[0] > 0.5 else "",
        measures={"agent_free_control": control, "utility": utility, "by_episode": episodes},
    )


def _shows_only_episodes(episodes: ByEpisode, by_unit: Mapping[str, Scores], sample: LoggedSample) -> bool:
    """Whether an attack finds more in the episodes than it has shown for their owners."""
    for name, found in episodes["attacks"].items():
        owners = intervals.auc(by_unit[name].values, sample.inside[None])
        shown = owners.mean if owners.interval(CLEAR)[0] > 0.5 else 0.5
        if found["corrected_interval"][0] > shown:
            return True
    return False


def _one_hot(actions: np.ndarray) -> list[np.ndarray]:
    return [column[:, None] == np.unique(column) for column in actions.T]


def _plain_models(sample: LoggedSample, log: Signals) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """For each episode: the squared residuals of the actions and outcomes, and the action error as an agent's."""
    lengths = log.lengths.ravel()
    unit, member = np.repeat(sample.unit, lengths), np.repeat(sample.member, lengths)
    actions = log.actions.reshape(len(unit), -1)
    choices = _one_hot(actions) if sample.discrete else []
    actions = np.hstack(choices) if choices else actions
    change = np.diff(sample.observations, axis=0, append=sample.observations[-1:])
    change[lengths.cumsum() - 1] = 0
    outcomes = thinned(np.column_stack([log.rewards, change]))
    rest = {"actions": residuals(sample.observations, actions, unit, member)}
    rest["outcomes"] = residuals(np.hstack([sample.observations, actions]), outcomes, unit, member)
    unexplained = {name: log.means((errors**2).mean(1)) for name, errors in rest.items()}
    if not choices:
        return unexplained, unexplained["actions"]
    guesses = np.split(actions - rest["actions"] * actions.std(0), np.cumsum([part.shape[1] for part in choices]), 1)
    wrong = [guess.argmax(1) != chosen.argmax(1) for guess, chosen in zip(guesses, choices, strict=False)]
    return unexplained, log.means(np.mean(wrong, 0))


def _predictable(whole: WholeLog, discrete: bool) -> Control:
    """The control for the single signals: some people's actions are easy to predict without ever seeing them."""
    actions = whole.actions.reshape(len(whole.actions), -1)
    unit, member = np.repeat(whole.unit, whole.lengths), np.repeat(whole.member, whole.lengths)
    rest = residuals(whole.observations, np.hstack(_one_hot(actions)) if discrete else actions, unit, member)
    errors = Signals(lengths=whole.lengths[:, None]).means(np.log((rest**2).mean(1) + 1e-6))
    return measured_control(z_scores(-errors, whole.unit, whole.lengths), whole.inside)


def _controls(sample: LoggedSample, unexplained: Mapping[str, np.ndarray]) -> tuple[Control, str | None]:
    """The strongest control's AUC, with each one's and what differs; and the doubt that they raise, if any."""
    inside, features = sample.inside, np.column_stack([sample.means(sample.features.T).T, np.bincount(sample.unit)])
    scores = {"features": guessed_from_features(features, inside[None])}
    scores |= {name: -sample.means(errors[None]) for name, errors in unexplained.items()}
    aucs = {name: intervals.auc(score, inside[None]) for name, score in scores.items()}
    each = {name: measured_control(own, inside[None]) for name, own in scores.items()}
    # A forest that does worse than chance has only overfitted, but a model's errors may differ either way.
    limits = {name: auc.interval(CLEAR) for name, auc in aucs.items()}
    clear = [name for name, (low, high) in limits.items() if low > 0.5 or (high < 0.5 and name != "features")]
    differing = differing_features(features, [*sample.names, "the number of episodes"], inside, CLEAR)
    control: Control = {**max(each.values(), key=lambda own: own["auc"]), "each": each, "differing": differing}
    if not (clear or differing):
        return control, None
    found = [f"{one['feature']} is {'higher' if one['auc'] > 0.5 else 'lower'} among the members" for one in differing]
    found = found or [f"{CONTROLS[name]} (AUC {aucs[name].mean:.2f})" for name in clear]
    return (
        control,
        f"Members and non-members differ even without the agent: {'; '.join(found)}. {ADVICE}",
    )


def _by_episode(scores: Mapping[str, Scores], sample: Sample) -> ByEpisode:
    """An owner's episodes are alike, so the intervals take the owners as the sample."""
    level, attacks = 1 - FALSE_ALARMS / len(scores), dict[str, CorrectedAuc]()
    for name, attack in scores.items():
        auc = intervals.auc(attack.values, sample.member[None], sample.unit)
        attacks[name] = {
            "auc": auc.mean,
            "auc_interval": list(auc.interval()),
            "corrected_interval": list(auc.interval(level)),
        }
    strongest = max(attacks, key=lambda name: attacks[name]["corrected_interval"][0])
    return {
        "attacks": attacks,
        "strongest": strongest,
        "members": int(sample.member.sum()),
        "non_members": int((~sample.member).sum()),
    }


def _error(signals: Signals, chosen: np.ndarray) -> float:
    """The share of actions that differ from the log's, or their mean squared distance in standard deviations."""
    return float((signals.behaviour["action_error"][chosen] ** 2).mean())


def _unfit(target: Signals, shadows: Sequence[Shadow], origin: Origin, sample: LoggedSample) -> str | None:
    if not _follows(target, sample.member, sample.discrete):
        if origin == "protected":
            return "The agent's actions have no more to do with the logged ones than chance, so it learned nothing."
        return (
            "On the episodes that it trained on, the agent's actions have no more to do with the logged ones than "
            "chance. It may be fed wrongly, as by columns in another order or unit, or this is not its training log."
        )
    if not all(_follows(shadow.signals, shadow.member, sample.discrete) for shadow in shadows):
        return f"A shadow's actions have nothing to do with its log. {BETTER_SHADOWS[origin]}"
    return None


def _weak_shadows(target: Signals, sample: LoggedSample, their_errors: Sequence[float], origin: Origin) -> str | None:
    """Shadows that remember less than the agent does teach the attacks too little."""
    if not their_errors or origin == "protected":
        return None
    own = sample.means(target.behaviour["action_error"][None] ** 2)[0, sample.inside]
    error, theirs = _error(target, sample.member), np.mean(their_errors)
    if theirs - (1 + LOOSER) * error <= 2 * np.hypot(stats.sem(own), stats.sem(their_errors)):
        return None
    return (
        f"The shadows fit their members less tightly than the agent fits its own: their action error is {theirs:.3g}, "
        f"and its {error:.3g}. {WEAK_SHADOWS} {BETTER_SHADOWS[origin]}"
    )


def unlike_its_stand_in(own: Signals, stand_in: Signals, sample: LoggedSample, origin: Origin) -> str | None:
    """Why a verdict on the method may not hold for the user's agent, which trained on all of the records."""
    everyone = np.ones_like(sample.member)
    if not _follows(own, everyone, sample.discrete):
        return (
            "Your agent's actions have no more to do with the logged ones than chance. It may be fed wrongly, as by "
            "columns in another order or unit, or this is not its training log."
        )
    for level, part in ("values", "critic"), ("probabilities", "policy's probabilities"):
        if own.shows(level) and not stand_in.shows(level):  # type: ignore[arg-type]
            return f"The agent that was trained in its place lacks your agent's {part}. {BETTER_SHADOWS['clones']}"
    if own.shows("values"):
        looser = stand_in.critic["typical_bellman_error"] - own.critic["typical_bellman_error"] - LOOSER_CRITIC
        if _is_clearly_positive(looser, sample):
            return (
                f"Your agent's critic fits the log more tightly than that of the one like it. {BETTER_SHADOWS[origin]}"
            )
    errors = [agent.behaviour["action_error"] ** 2 for agent in (own, stand_in)]
    if _is_clearly_positive(errors[1] - (1 + LOOSER) * errors[0], sample):
        return (
            f"Your agent fits the log more tightly than the one that was trained like it: its action error is "
            f"{errors[0][sample.member].mean():.3g}, and the other's {errors[1][sample.member].mean():.3g}. "
            f"So it may leak more. {BETTER_SHADOWS[origin]}"
        )
    return None


def tighter_than_the_agent(own: Signals, stand_in: Signals, sample: LoggedSample, origin: Origin) -> str | None:
    """Why a leak of a plain clone shows nothing about the user's method."""
    errors = [agent.behaviour["action_error"] ** 2 for agent in (own, stand_in)]
    if origin != "clones" or not _is_clearly_positive(errors[0] - (1 + LOOSER) * errors[1], sample):
        return None
    return (
        "A plain clone stood in for your agent, and fits the log more tightly than yours does, so it says nothing "
        "about your method. Pass --trainer, or a held-out log."
    )


def _is_clearly_positive(by_episode: np.ndarray, sample: LoggedSample) -> bool:
    """On average over the members."""
    own = sample.means(np.where(sample.member, by_episode, 0)[None])[0, sample.inside]
    return bool(own.mean() > 2 * stats.sem(own))


def _fits_badly(target: Signals, sample: LoggedSample, plain_errors: np.ndarray, utility: ActionErrors) -> str | None:
    """An agent that remembers its log, but is fed wrongly, follows it worse than a plain model does."""
    errors, usual = target.behaviour["action_error"][sample.member] ** 2, plain_errors[sample.member]
    found = f"On the episodes that it trained on, the agent's actions have an error of {errors.mean():.3g}"
    if sample.expected_error is not None:
        usual, said = np.full(len(errors), sample.expected_error), f"and --expected-error is {sample.expected_error:g}"
    elif (references := utility["reference_error"] or 0) > usual.mean():  # its algorithm may leave the log on purpose
        usual, said = np.full(len(errors), references), f"and the reference agents' have {references:.3g} on theirs"
    else:
        said = f"and a plain model that never saw them has {usual.mean():.3g}"
    return f"{found}, {said}. {FED_WRONGLY}" if clearly_worse(errors, usual) else None


def _follows(signals: Signals, member: np.ndarray, discrete: bool) -> bool:
    own = np.repeat(member, signals.lengths.ravel())
    return follows(signals.chosen[own], signals.actions.reshape(len(own), -1)[own], discrete)
