# Search for a training map with the agent alone. Set `records.members` for agents that know more or fewer maps.
task: MiniGrid-LavaCrossingS9N2-v0
records: {members: 5, non_members: 40}
targets: 8
shadows: 1
rollouts: 5
attacks: [critic-lr]
reconstruction: {generations: 12}
