# An offline agent under a true guarantee for each owner. Set `defense.epsilon` and the two sizes for another.
study: offline
task: HalfCheetah-v5
step_limit: 150
records: {members: 2000, non_members: 2000, membership: coin, audited: 500}
agent: {algorithm: bc, steps: 6000, hidden: [128, 128], learning_rate: 0.001}
targets: 2
shadows: 2
rollouts: 32
attacks: [calibrated, calibrated-policy, calibrated-behaviour]
defense: {kind: dp-sgd, epsilon: 8}
