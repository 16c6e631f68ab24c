# Unlearning against the share of the trajectories that is forgotten. The originals all train on 400.
study: unlearning
task: Hopper-v5
step_limit: 150
data: {episodes: 600, unseen: 200}
agent: {algorithm: td3+bc, steps: 15_000, hidden: [128, 128], learning_rate: 0.001}
unlearning: {steps: 600}
references: 4
methods: [trajdeleter, trajdeleter-released, shrink-perturb]
controls: []
sweep:
  space:
    data.forget_share: [0.05, 0.1, 0.25, 0.5]
  repetitions: 3
