# TrajDeleter against λ, the weight of forgetting.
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
    unlearning.strength: [0.25, 0.5, 1, 1.5, 4]
  repetitions: 3
  tolerated_loss: 0.1
