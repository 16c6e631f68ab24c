# The forgotten trajectories come from another policy, as those of TrajDeleter's authors probably do, and their
# TrajAuditor runs beside ours. `task` and `agent.algorithm` choose the cell of their table.
study: unlearning
task: Hopper-v5
step_limit: 150
data: {episodes: 600, forget_share: 0.2, forget: block}
agent: {algorithm: td3+bc, steps: 15_000, hidden: [128, 128], learning_rate: 0.001}
unlearning: {steps: 600}
references: 4
methods: [fine-tune, random-reward, trajdeleter, trajdeleter-released]
controls: [shifted-q, other-set]
trajauditor: {released: true}
