# Proves the plumbing in under a minute. Too small to measure anything.
task: MiniGrid-MultiRoom-N2-S4-v0
records: {members: 8, non_members: 8, public: 4}
shadows: 2
rollouts: 5
recipe: {max_frames: 150_000, attempts: 1}
