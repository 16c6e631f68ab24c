"""What a set of measured attacks shows: a leak, no leak of a stated size, or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vestige_analysis.results import Interval, Results, Verdict
from vestige_analysis.results.release import SingledOut, SurestGuesses
from vestige_analysis.signals import Access, within
from vestige_analysis.stats.surest import SINGLING_OUT_FPR, beyond_even_leak

# Surest guesses with this p-value, before any correction, are too weak for `leaks` and too strong for a clean verdict.
SUSPICIOUS = 0.01
# Beside few non-members, chance puts many members above them all. A clean verdict never allows so many, and this share.
MOST_ON_TOP, MOST_SHARE_ON_TOP = 15, 0.01


@dataclass(frozen=True)
class Outcome:
    """One attack on one set of records."""

    name: str
    needs: Access | None
    auc: float
    corrected_interval: Interval
    possible: Interval  # the AUCs that a clean verdict must allow for
    surest: Sequence[SurestGuesses]
    singled_out: int
    members: int
    planted: bool = False  # the records are canaries, which are too few to bound anything
    subgroup: bool = False  # so are those of one value in a column

    @property
    def bounds(self) -> bool:
        return not (self.planted or self.subgroup)


def outcomes_in(findings: Results) -> list[Outcome]:
    """The attacks on the audited records, and then all the further tests."""

    def outcomes(section: Results, members: int, possible: str) -> list[Outcome]:
        keys = "needs", "auc", "corrected_interval", "surest", "singled_out"
        return [
            Outcome(name, possible=row[possible], members=members, **{key: row[key] for key in keys})
            for name, row in section["attacks"].items()
        ]

    found = outcomes(findings, findings["sample"]["members"], "corrected_interval")
    if signals := findings.get("single_signals"):
        found += outcomes(signals, signals["members"], "auc_interval")
    if disclosures := findings.get("disclosures"):
        found += outcomes(disclosures, disclosures["members"], "auc_interval")
    for row in findings.get("subgroups", ()):
        named = {"attacks": {f"{row['attack']}, within one group of {row['column']},": row}}
        found.append(replace(outcomes(named, row["members"], "auc_interval")[0], subgroup=True))
    if canaries := findings.get("canaries"):
        found += [replace(own, planted=True) for own in outcomes(canaries, canaries["members"], "auc_interval")]
    return found


def possible_auc(outcomes: Sequence[Outcome]) -> float:
    """The largest AUC that is not ruled out. An attack that is reliably wrong works too, turned around."""
    return max(max(1 - outcome.possible[0], outcome.possible[1]) for outcome in outcomes if outcome.bounds)


def singled_out(outcomes: Sequence[Outcome]) -> SingledOut:
    """The attack that may single out the largest share of the members decides."""
    worst = max((own for own in outcomes if own.bounds), key=lambda own: own.singled_out / own.members)
    return {"at_most": worst.singled_out, "members": worst.members, "fpr": SINGLING_OUT_FPR}


def standing_out(outcomes: Sequence[Outcome], auc: float = 0.5) -> list[tuple[Outcome, SurestGuesses]]:
    """Surest guesses that are better than chance, and than an even leak of this AUC. The clearest come first."""
    tests = [(outcome, test) for outcome in outcomes for test in outcome.surest if beyond_even_leak(test, auc)]
    tests = [(outcome, test) for outcome, test in tests if test["detected"] or _is_suspicious(test)]
    return sorted(tests, key=lambda pair: (not pair[1]["detected"], pair[1]["false_accusations"], pair[1]["p_value"]))


def about_singled_out(limit: SingledOut, noun: str) -> str:
    return (
        f"At one false accusation in {1 / limit['fpr']:,.0f}, no attack could single out more than "
        f"{limit['at_most']:,} of {limit['members']:,} {noun}s that were trained on "
        f"({limit['at_most'] / limit['members']:.1%})."
    )


def about_surest(outcome: Outcome, test: SurestGuesses, noun: str) -> str:
    wrong, among = test["false_accusations"], "planted " if outcome.planted else ""
    accused = f"with at most {wrong:,} false accusations" if wrong else "without accusing any other"
    return (
        f"{outcome.name} singles out {test['found']:,} of {outcome.members:,} {among}{noun}s that the agent trained "
        f"on, {accused}. Chance would find about {test['fpr'] * outcome.members:,.0f}."
    )


@dataclass(frozen=True)
class Judge:
    """The terms on which attacks are judged, whichever of them a release allows."""

    tolerated_auc: float
    noun: str
    doubt: str | None = None  # why not even a successful attack would show a leak
    unfit: str | None = None  # why finding nothing would show nothing
    controls: Sequence[SurestGuesses] = ()  # of scores that see no agent
    control_auc: float = 0.5  # the most that a difference between the two sides might give without any agent
    targets: int = 1

    def __call__(self, outcomes: Sequence[Outcome]) -> tuple[str, str]:
        if self.doubt:
            return "inconclusive", self.doubt
        if leak := self._leak(outcomes):
            return "leaks", leak
        if obstacle := self.obstacle(outcomes) or self._undecided(outcomes):
            return "inconclusive", obstacle
        return "no-leak-detected", (
            f"No attack did clearly better than chance, and an AUC above {possible_auc(outcomes):.2f} is ruled out "
            f"for each. {about_singled_out(singled_out(outcomes), self.noun)} A smaller leak, or one that these "
            "attacks miss, may remain."
        )

    def release(self, outcomes: Sequence[Outcome], access: Access) -> Verdict:
        """The verdict for someone who has this access and no more."""
        possible = [outcome for outcome in outcomes if outcome.needs and within(outcome.needs, access)]
        verdict, reason = self(possible) if possible else ("", "")
        if verdict != "leaks" and all(outcome.needs != access for outcome in possible):
            verdict, reason = "inconclusive", f"No attack that reads {access} was run."
        return {"verdict": verdict, "reason": reason}

    def gate(self, outcomes: Sequence[Outcome]) -> tuple[float, list[str]]:
        """The largest AUC that is not ruled out, and each reason to fail. A small, even leak may pass."""
        bound, objections = possible_auc(outcomes), [*filter(None, [self.obstacle(outcomes)])]
        if exposed := standing_out(outcomes, self.tolerated_auc):
            objections.append(f"The attack {about_surest(*exposed[0], self.noun)}")
        if groups := [own for own in outcomes if own.subgroup and own.corrected_interval[0] >= self.tolerated_auc]:
            objections.append(f"The attack {groups[0].name} has an AUC of {groups[0].auc:.2f}.")
        if bound >= self.tolerated_auc:
            objections.append(f"An AUC of up to {bound:.2f} is not ruled out, and --max-auc is {self.tolerated_auc:g}.")
        return bound, objections

    def obstacle(self, outcomes: Sequence[Outcome]) -> str | None:
        """Why no leak can be ruled out, however narrow the intervals are."""
        explained = None if self._leak(outcomes) else self._explained(outcomes) or self._too_few_others(outcomes)
        return self.doubt or " ".join(filter(None, [explained, self.unfit])) or None

    def _leak(self, outcomes: Sequence[Outcome]) -> str | None:
        sentences = []
        if on_average := [outcome for outcome in _better_than_chance(outcomes) if outcome.auc > self.control_auc]:
            best = on_average[0]
            record = "planted record" if best.planted else "record"
            sentences.append(
                f"Shown one {record} that the agent trained on and one that it did not, {best.name} picks the right "
                f"one {best.auc:.0%} of the time. Guessing would get 50%."
            )
        for outcome, test in standing_out(outcomes, self.control_auc):
            if test["detected"] and not self._control_finds_too(test):
                lead = "And" if on_average else "No attack succeeds on average, but"
                sentences.append(f"{lead} {about_surest(outcome, test, self.noun)}")
                break
        return " ".join(sentences) or None

    def _control_finds_too(self, test: SurestGuesses) -> bool:
        """Whether scores that see no agent find at least half as many, beyond those that chance finds."""
        return any(
            control["p_value"] <= SUSPICIOUS and _beyond_chance(control) >= _beyond_chance(test) / 2
            for control in self.controls
            if control["false_accusations"] <= test["false_accusations"] or control["detected"]
        )

    def _explained(self, outcomes: Sequence[Outcome]) -> str | None:
        """For attacks that succeeded, though not beyond what the controls allow."""
        if on_average := _better_than_chance(outcomes):
            return (
                f"An attack reached an AUC of {on_average[0].auc:.2f}, but up to {self.control_auc:.2f} might come "
                "from a difference between the two sides, without any agent. More records would settle it."
            )
        for outcome, test in standing_out(outcomes):
            if test["detected"]:
                return (
                    f"The attack {about_surest(outcome, test, self.noun)} But so many might differ from the "
                    "non-members without any agent. Choose non-members that are like all of the members."
                )
        return None

    def _too_few_others(self, outcomes: Sequence[Outcome]) -> str | None:
        for outcome in outcomes:
            for test in outcome.surest:
                many = test["found"] >= max(MOST_ON_TOP * self.targets, MOST_SHARE_ON_TOP * outcome.members)
                if many and not test["false_accusations"]:
                    return (
                        f"The attack {about_surest(outcome, test, self.noun)} Beside so few non-members that may be "
                        "luck, or these may be exposed. Hold out more of them."
                    )
        return None

    def _undecided(self, outcomes: Sequence[Outcome]) -> str | None:
        if suspicious := standing_out(outcomes):
            return (
                f"The attack {about_surest(*suspicious[0], self.noun)} That may still be luck, since several attacks "
                "were tried. More non-members would settle it."
            )
        if (possible := possible_auc(outcomes)) < self.tolerated_auc:
            return None
        if backwards := [outcome.name for outcome in outcomes if outcome.corrected_interval[1] < 0.5]:
            return (
                f"{backwards[0]} scores non-members above members, so turned around it might work. "
                "A higher score must mean a likelier member."
            )
        return (
            f"No attack did clearly better than chance, but the sample cannot rule out an AUC of up to {possible:.2f}. "
            "More records, or more targets in a study, would narrow that."
        )


def _beyond_chance(test: SurestGuesses) -> float:
    return test["found"] * (1 - test["fpr"] / test["tpr"])


def _is_suspicious(test: SurestGuesses) -> bool:
    return not test["false_accusations"] and test["p_value"] <= SUSPICIOUS


def _better_than_chance(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """The surest of them first."""
    found = [outcome for outcome in outcomes if outcome.corrected_interval[0] > 0.5]
    return sorted(found, key=lambda outcome: (not outcome.bounds, -outcome.corrected_interval[0]))
