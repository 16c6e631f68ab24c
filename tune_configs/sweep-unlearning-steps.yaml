# TrajDeleter's forgetting against its convergence, at a fixed total. At 1 there is no convergence.
study: unlearning
task: Hopper-v5
step_limit: 150
data: {episodes: 600, forget_share: 0.5}
agent: {algorithm: td3+bc, steps: 15_000, hidden: [128, 128], learning_rate: 0.001}
unlearning: {steps: 600}
references: 4
methods: [trajdeleter, trajdeleter-released]
controls: []
sweep:
  space:
    unlearning.forgetting_share: [0, 0.2, 0.4, 0.6, 0.8, 1]
  repetitions: 3
  tolerated_loss: 0.1
