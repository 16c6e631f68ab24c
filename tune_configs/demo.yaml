# CriticAttack on an agent that learned 40 lava maps.
task: MiniGrid-LavaCrossingS9N2-v0
records: {members: 40, non_members: 40}
shadows: 6
