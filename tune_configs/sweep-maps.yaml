# The leak against the number of training maps, as in the CriticAttack paper's Figure 6. Shadows match the target's size.
task: MiniGrid-LavaCrossingS9N2-v0
records: {non_members: 100}
targets: 2
shadows: 8
rollouts: 10
sweep:
  space:
    records.members: [10, 20, 40, 70, 100]
  repetitions: 3
