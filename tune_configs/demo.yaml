# Every attack on five agents that each learned about 40 lava maps.
# A fair coin picks each map, which allows a lower bound on ε.
task: MiniGrid-LavaCrossingS9N2-v0
records: {members: 40, non_members: 40, membership: coin}
targets: 5
shadows: 8
