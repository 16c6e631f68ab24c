# Proves the plumbing of an unlearning study. Its agents learn nothing.
study: unlearning
step_limit: 20
data: {episodes: 24, forget_share: 0.3}
agent: {steps: 40, hidden: [16], batch_size: 32}
unlearning: {steps: 10}
references: 4
rollouts: 3
trajauditor: {shadows: 3, steps: 4, draws: 2}
orl_auditor: {hidden: [16], steps: 20}
