# Your defence or attack beside the published ones. Naming a method or an auditor selects leaderboard-unlearning.
task: MiniGrid-LavaCrossingS9N2-v0
records: {members: 40, non_members: 40, membership: coin}
targets: 10
shadows: 8
rollouts: 10
recipe: {min_frames: 983_040, max_frames: 983_040, attempts: 1}
attacks: [white-box, chosen-queries, calibrated, critic-lr, critic-dnn, calibrated-policy, rmia, yang, calibrated-behaviour, return-only]
