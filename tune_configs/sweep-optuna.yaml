# Optuna searches for the front of return against leakage, and ASHA stops poor settings after their first repetitions.
task: MiniGrid-MultiRoom-N2-S4-v0
records: {members: 40, non_members: 40, public: 4}
targets: 2
shadows: 4
rollouts: 5
attacks: [calibrated]
defense: {kind: weight-decay}
sweep:
  space:
    defense.decay: {loguniform: [0.03, 10]}
    recipe.entropy_weight: [0.003, 0.03]
  searcher: optuna
  scheduler: asha
  samples: 8
  repetitions: 4
  tolerated_loss: 0.1
