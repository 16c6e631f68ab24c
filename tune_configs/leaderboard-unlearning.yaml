# Your unlearning method or auditor beside the published ones, with TD3+BC on Hopper.
study: unlearning
task: Hopper-v5
step_limit: 150
data: {episodes: 600, forget_share: 0.5}
agent: {algorithm: td3+bc, steps: 10_000, hidden: [128, 128], learning_rate: 0.001}
unlearning: {steps: 400}
methods: [none, retrain]
attacks: [calibrated]
references: 4
u_lira: true
rollouts: 60
controls: [other-set]
trajauditor: {shadows: 3, draws: 1}
orl_auditor: {steps: 500}
