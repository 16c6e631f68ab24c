# Every attack on the same eight agents. Set `task` for another family.
task: MiniGrid-LavaCrossingS9N2-v0
records: {members: 40, non_members: 40}
targets: 8
shadows: 16
