# A defence beside its undefended twin. Set `defense.kind` for another: the twin is trained once for all.
task: MiniGrid-LavaCrossingS9N2-v0
records: {members: 40, non_members: 40, membership: coin}
targets: 5
shadows: 8
defense: {kind: critic-noise}
