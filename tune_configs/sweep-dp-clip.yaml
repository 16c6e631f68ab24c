# DP-SGD by transition with no noise: what the clipping alone costs.
task: MiniGrid-LavaCrossingS9N2-v0
records: {members: 40, non_members: 40, membership: coin}
targets: 2
shadows: 6
defense: {kind: dp-sgd, unit: transition, sigma: 0}
sweep:
  space:
    defense.clip: [0.04, 0.2, 1, 5]
  repetitions: 3
