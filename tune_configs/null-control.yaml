# The targets never saw their "members", so there is nothing to find. The shadows are real, and so are the attacks.
task: MiniGrid-LavaCrossingS9N2-v0
null_control: true
records: {members: 40, non_members: 40, membership: coin}
targets: 16
shadows: 6
