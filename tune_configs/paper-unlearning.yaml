# TrajDeleter's own scale: one cell of its tables. `task` and `agent.algorithm` choose the cell.
# Its datasets are D4RL's: set `data.source` to one, and `data.episodes` to null.
study: unlearning
task: Hopper-v5
data: {episodes: 3000, forget_share: 0.05}
agent: {algorithm: td3+bc, steps: 1_000_000}
targets: 5
references: 20
rollouts: 100
orl_auditor: {hidden: [1024, 2048, 1024], steps: 200_000}
