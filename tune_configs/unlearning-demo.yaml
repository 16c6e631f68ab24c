# TD3+BC on Hopper: every method and auditor. Short episodes and a small network are quick, and still leak.
study: unlearning
task: Hopper-v5
step_limit: 150
data: {episodes: 600, forget_share: 0.5}
agent: {algorithm: td3+bc, steps: 10_000, hidden: [128, 128], learning_rate: 0.001}
unlearning: {steps: 400}
references: 4
controls: [shifted-q, other-set, destroyed]  # reseeded would cost a training of its own
