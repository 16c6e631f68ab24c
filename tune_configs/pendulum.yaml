# A task that is no grid. Each record is a pendulum with a secret mass and length, and a target trains on four.
task: vestige/SecretPendulum-v0
records: {members: 4, non_members: 36, public: 10}
targets: 10
shadows: 20
rollouts: 3
recipe: {min_frames: 102_400, max_frames: 204_800}
