# Every attack on the same five agents. Set `task` for another family.
task: MiniGrid-LavaCrossingS9N2-v0
records: {members: 40, non_members: 40}
targets: 5
shadows: 16
