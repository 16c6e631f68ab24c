# Every attack on an agent that learned about 40 lava maps. A fair coin picks each, which allows a lower bound on ε.
task: MiniGrid-LavaCrossingS9N2-v0
records: {members: 40, non_members: 40, membership: coin}
shadows: 12
