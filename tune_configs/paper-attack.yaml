# The CriticAttack paper's literal setting: one cell of its Table 1. `task` and `recipe.estimator` choose the cell.
task: MiniGrid-MultiRoom-N2-S4-v0
records: {members: 40, non_members: 40, shadow_members: 20}
targets: 5
shadows: 5
rollouts: 25
recipe: {base: paper, estimator: gae}
