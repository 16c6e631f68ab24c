"""The verdict on one deletion, on made-up agents whose memory is known."""

import numpy as np
import pytest

from analysis_cases import judged_deletion
from vestige_analysis.attacks.alignment import LoggedSteps
from vestige_analysis.evidence.episodes import episode_evidence, reach
from vestige_analysis.evidence.removed import against_references

STEPS, RETAINED = 10, 20


def verdicts(forgotten, memory, original=0.3, noise=0.1, references=10, trials=1):
    rng, found = np.random.default_rng(0), []
    for _ in range(trials):
        usual, own = rng.normal(size=(2, (forgotten + RETAINED) * STEPS, 2))
        episodes = LoggedSteps(
            np.full(forgotten + RETAINED, STEPS), forgotten, 0, usual, usual + 0.2 * own, discrete=False
        )
        agents = [
            {"actions": usual + 0.2 * kept * own + rng.normal(0, spread, usual.shape)}
            for kept, spread in [(original, 0.1), (memory, noise), *[(0, 0.1)] * references]
        ]
        found.append(
            judged_deletion(episode_evidence(episodes, {"original": agents[0], "unlearned": agents[1]}, agents[2:]))[
                "verdict"
            ]
        )
    return found


@pytest.mark.parametrize(
    ("case", "verdict"),
    [
        ({"forgotten": 400, "memory": 0}, "not-detectable"),
        ({"forgotten": 400, "memory": 0.1}, "still-detectable"),
        ({"forgotten": 400, "memory": -0.1}, "still-detectable"),
        ({"forgotten": 400, "memory": 0, "original": 0}, "inconclusive"),
        ({"forgotten": 400, "memory": 0, "noise": 1}, "inconclusive"),
        ({"forgotten": 3, "memory": 0}, "inconclusive"),
        ({"forgotten": 8, "memory": 0.8}, "still-detectable"),
    ],
    ids=str,
)
def test_verdicts(case, verdict):
    assert verdicts(**case, trials=10).count(verdict) >= 8


@pytest.mark.parametrize("references", [5, 20])
def test_an_agent_that_never_saw_the_episodes_is_seldom_accused(references):
    assert verdicts(10, 0, references=references, trials=60).count("still-detectable") <= 5


def test_the_outlook_says_what_clears_an_agent():
    few = reach(3, references=10, held_out=0)
    assert (few["still-detectable"], few["not-detectable"]) == (True, False)
    assert verdicts(few["episodes_needed"], 0, trials=20).count("not-detectable") >= 10


def test_the_agreement_of_an_agent_that_acts_unlike_the_original_is_none_and_never_less():
    seen = np.random.default_rng(0).normal(size=((3 + RETAINED) * STEPS, 2))
    episodes = LoggedSteps(np.full(3 + RETAINED, STEPS), 3, 0, seen, seen, discrete=False)
    found = episode_evidence(episodes, {"original": {"actions": seen}, "unlearned": {"actions": -seen}}, []).measures
    assert found["utility"]["agreement"] == 0


def test_a_few_episodes_that_are_still_remembered_are_detected_among_many_that_are_not():
    rng = np.random.default_rng(0)

    def detected(remembered):
        own, *references = ({"test": rng.normal(size=1000)} for _ in range(11))
        own["test"][:remembered] += 6
        return against_references({"own": own}, references)["own"]["views"]["test"]["detected"]

    assert np.mean([detected(10) for _ in range(50)]) >= 0.9
    assert np.mean([detected(0) for _ in range(200)]) <= 0.05
