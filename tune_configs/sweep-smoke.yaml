# Proves the plumbing of a sweep. Too small to measure anything.
task: MiniGrid-MultiRoom-N2-S4-v0
records: {members: 8, non_members: 8, public: 4}
shadows: 2
rollouts: 5
recipe: {min_frames: 122_880, max_frames: 122_880, attempts: 1}
defense: {kind: critic-noise}
sweep:
  space:
    defense.r: [0, 0.3, 0.6]
  tolerated_loss: 0.1
  confirmations: 1
