# A defence of an offline agent beside its undefended twin. Set `agent.algorithm` or `defense.kind` for another.
study: offline
task: Hopper-v5
step_limit: 150
records: {members: 200, non_members: 200, membership: coin, canaries: 16}
agent: {algorithm: bc, steps: 6000, hidden: [128, 128], learning_rate: 0.001}
targets: 4
shadows: 4
rollouts: 32
defense: {kind: cross-fit}
