# TD3+BC on Hopper: every method and auditor.
study: unlearning
task: Hopper-v5
step_limit: 200
data: {episodes: 400, forget_share: 0.4}
agent: {algorithm: td3+bc, steps: 12000, hidden: [128, 128], learning_rate: 0.001}
unlearning: {steps: 1000}
references: 4
