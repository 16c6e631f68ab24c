# DP-SGD by transition against σ, as in the CriticAttack paper's Figure 3.
task: MiniGrid-LavaCrossingS9N2-v0
records: {members: 40, non_members: 40, membership: coin}
targets: 2
shadows: 6
defense: {kind: dp-sgd, unit: transition, clip: 1}
sweep:
  space:
    defense.sigma: [0, 0.002, 0.01, 0.05, 0.2]
  repetitions: 3
  tolerated_loss: 0.1
