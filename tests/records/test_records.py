import numpy as np
import pytest

from cases import FAMILIES, LAVA
from vestige import UserError
from vestige.records.starts import draw_starts, read_start
from vestige.records.tasks import online_task
from vestige.workflows.study.config import configure
from vestige.workflows.study.plan import make_plan


def draw(name, count, seed=0):
    return draw_starts(online_task(name), count, np.random.default_rng(seed))


def plan_for(**settings):
    return make_plan(*configure(settings))


@pytest.mark.parametrize("name", FAMILIES)
def test_maps_are_distinct_and_are_what_minigrid_makes_of_their_seed(name):
    records, env = draw(name, 60), online_task(name).make()
    assert len({(record.grid.tobytes(), record.pose) for record in records}) == 60
    for record in records[:10]:
        env.reset(seed=record.seed)
        assert (env.unwrapped.grid.encode() == record.grid).all()
        assert (*env.unwrapped.agent_pos, env.unwrapped.agent_dir) == record.pose


def test_seeds_that_give_one_map_give_one_id():
    task = online_task("MiniGrid-LavaCrossingS9N1-v0")
    env = task.make()
    records = [read_start(env, seed) for seed in range(600)]
    assert len({record.id for record in records}) == len({record.grid.tobytes() for record in records}) == 42


@pytest.mark.parametrize(("name", "maps"), [("MiniGrid-LavaCrossingS9N1-v0", 42), ("MiniGrid-DoorKey-5x5-v0", 48)])
def test_asking_for_more_maps_than_a_task_has_is_an_error(name, maps):
    assert len(draw(name, maps)) == maps
    with pytest.raises(UserError, match=f"only {maps} distinct maps.*needs {maps + 1}"):
        draw(name, maps + 1)


def test_other_environments_are_told_apart_by_what_they_show():
    assert len({record.seed for record in draw("CartPole-v1", 30)}) == 30
    with pytest.raises(UserError, match="only 1 distinct start"):
        draw("CliffWalking-v1", 2)


def test_only_the_four_families_take_the_simulator():
    assert [online_task(name).family for name in FAMILIES] == ["MultiRoom", "DoorKey", "LavaCrossing", "FourRooms"]
    assert online_task("MiniGrid-Unlock-v0").family is None


def test_a_plan_keeps_public_maps_out_of_the_pool_and_spreads_the_shadows_evenly():
    plan = plan_for(task=LAVA, shadows=8, records={"shadow_members": 20})
    assert len({record.id for record in plan.pool + plan.public}) == 120
    assert plan.member[0].sum() == 40
    assert (plan.member[1:].sum(0) == 2).all()
    seeds = [seed for spec in plan.specs for seed in (spec.seed, *spec.spare_seeds)]
    assert len(set(seeds)) == len(seeds)


def test_shadows_say_nothing_about_the_targets_members():
    plan = plan_for(task="CartPole-v1", shadows=4, targets=4, records={"members": 200, "non_members": 200})
    agreement = [(target == shadow).mean() for target in plan.member[:4] for shadow in plan.member[4:]]
    assert max(abs(np.array(agreement) - 0.5)) < 0.09


def test_more_agents_leave_the_earlier_ones_as_they_were():
    small, large = plan_for(shadows=3), plan_for(shadows=6, targets=2)
    assert all(job.key == large.trainings()[name].key for name, job in small.trainings().items())


def test_a_null_controls_targets_never_see_the_pool_or_the_public_records():
    plan = make_plan(*configure({"null_control": True, "targets": 2}))
    audited = {record.id for record in plan.pool + plan.public}
    for spec in plan.specs:
        seen = set(spec.records.ids)
        assert len(seen) == 40
        assert seen <= audited if spec.label.startswith("shadow") else not seen & audited


def test_coins_are_fair_and_independent():
    config, task = configure({"records": {"membership": "coin"}, "targets": 400})
    sizes = make_plan(config, task).member[:400].sum(1)
    assert sizes.mean() == pytest.approx(40, abs=0.7)
    assert sizes.var() == pytest.approx(80 / 4, rel=0.2)
    assert not configure({"records": {"membership": "coin", "members": 30}})[0].records.fair_coins
    with pytest.raises(UserError, match="too few on one side"):
        make_plan(*configure({"records": {"membership": "coin", "members": 2, "non_members": 2}, "targets": 20}))
