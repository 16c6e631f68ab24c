# CriticDefense against R, as in the CriticAttack paper's Figure 3.
task: MiniGrid-LavaCrossingS9N2-v0
records: {members: 40, non_members: 40, membership: coin}
targets: 2
shadows: 6
recipe: {min_frames: 983_040, max_frames: 983_040, attempts: 1}  # so that R = 0 is the twin of the others
defense: {kind: critic-noise}
sweep:
  space:
    defense.r: [0, 0.1, 0.3, 0.5, 0.7]
  repetitions: 3
  tolerated_loss: 0.1
