# An agent that learns under a true guarantee for each map. That takes hundreds of maps, and a small network helps.
task: MiniGrid-MultiRoom-N2-S4-v0
records: {members: 1000, non_members: 1000, membership: coin}
targets: 4
shadows: 2
rollouts: 5
recipe: {width: 32, max_frames: 1_228_800}
defense: {kind: dp-sgd, unit: map, epsilon: 8}
