# The setting of the CriticAttack authors' code: one cell of the paper's Table 1. `task` and `recipe.estimator` choose
# the cell. The other tasks are MiniGrid-DoorKey-8x8-v0, MiniGrid-LavaCrossingS9N1-v0 and vestige/FourRooms-S13-v0.
task: vestige/MultiRoom-N2-S10-v0
records: {members: 5, non_members: 15, public: 10}
targets: 8
shadows: 8
rollouts: 100
attacks: [critic-lr, critic-dnn, calibrated]
recipe: {base: paper-code, estimator: gae}
