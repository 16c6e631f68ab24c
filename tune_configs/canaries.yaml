# A lower bound on ε from one training run, by unusual maps that a fair coin plants in it.
task: MiniGrid-LavaCrossingS9N2-v0
records: {members: 60, non_members: 60, membership: coin, canaries: 80}
targets: 1
shadows: 8
rollouts: 10
attacks: [white-box]
