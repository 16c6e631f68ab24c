# Three originals, each with 200 forgotten and 200 never-seen trajectories. Set `agent.algorithm` for another.
study: unlearning
task: Hopper-v5
step_limit: 150
data: {episodes: 600, forget_share: 0.5}
agent: {algorithm: td3+bc, steps: 15_000, hidden: [128, 128], learning_rate: 0.001}
unlearning: {steps: 600}
targets: 3
references: 8
controls: [shifted-q, other-set, destroyed]
