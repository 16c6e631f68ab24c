# Poison, show the harm, unlearn, and measure the recovery. The paper's poison is mean-action, at a share of 0.05.
study: unlearning
task: Hopper-v5
step_limit: 300
data: {episodes: 200, forget_share: 0.3, poison: reversed}
agent: {algorithm: td3+bc, steps: 6000, hidden: [128, 128], learning_rate: 0.001}
unlearning: {steps: 300}
targets: 3
references: 4
controls: [other-set]
