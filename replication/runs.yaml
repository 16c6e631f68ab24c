# The command behind each file in results/. Those of benchmarks/ stand in docs/results/.

# CriticAttack's Table 1, in the setting of its authors' code and in the one that it states
code-MultiRoom-gae: vestige run paper-code --set task=vestige/MultiRoom-N2-S10-v0 --set recipe.estimator=gae
code-DoorKey-gae: vestige run paper-code --set task=MiniGrid-DoorKey-8x8-v0 --set recipe.estimator=gae
code-LavaCrossing-gae: vestige run paper-code --set task=MiniGrid-LavaCrossingS9N1-v0 --set recipe.estimator=gae
code-FourRooms-gae: vestige run paper-code --set task=vestige/FourRooms-S13-v0 --set recipe.estimator=gae
code-MultiRoom-n-step: vestige run paper-code --set task=vestige/MultiRoom-N2-S10-v0 --set recipe.estimator=n-step
code-DoorKey-n-step: vestige run paper-code --set task=MiniGrid-DoorKey-8x8-v0 --set recipe.estimator=n-step
code-LavaCrossing-n-step: vestige run paper-code --set task=MiniGrid-LavaCrossingS9N1-v0 --set recipe.estimator=n-step
code-FourRooms-n-step: vestige run paper-code --set task=vestige/FourRooms-S13-v0 --set recipe.estimator=n-step
code-MultiRoom-td: vestige run paper-code --set task=vestige/MultiRoom-N2-S10-v0 --set recipe.estimator=td
code-DoorKey-td: vestige run paper-code --set task=MiniGrid-DoorKey-8x8-v0 --set recipe.estimator=td
code-LavaCrossing-td: vestige run paper-code --set task=MiniGrid-LavaCrossingS9N1-v0 --set recipe.estimator=td --set step_limit=2000
code-FourRooms-td: vestige run paper-code --set task=vestige/FourRooms-S13-v0 --set recipe.estimator=td
code-rllib: vestige run paper-code --set recipe.trainer=rllib
code-FourRooms-19: vestige run paper-code --set task=MiniGrid-FourRooms-v0 --set step_limit=3000 --set recipe.base=default --set recipe.min_frames=1228800 --set recipe.max_frames=1228800 --set recipe.target_return=0.97
stated-MultiRoom-gae: vestige run paper-attack --set task=vestige/MultiRoom-N2-S10-v0 --set recipe.estimator=gae --set recipe.base=paper-code --set recipe.min_frames=614400 --set recipe.max_frames=614400 --set recipe.attempts=1 --set attacks=critic-lr,critic-dnn,calibrated
stated-DoorKey-gae: vestige run paper-attack --set task=MiniGrid-DoorKey-8x8-v0 --set recipe.estimator=gae --set recipe.base=paper-code --set recipe.max_frames=2457600 --set recipe.attempts=1 --set attacks=critic-lr,critic-dnn,calibrated
stated-LavaCrossing-gae: vestige run paper-attack --set task=MiniGrid-LavaCrossingS9N2-v0 --set recipe.estimator=gae --set recipe.base=default --set recipe.min_frames=1228800 --set recipe.attempts=1 --set attacks=critic-lr,critic-dnn,calibrated
stated-FourRooms-gae: vestige run paper-attack --set task=vestige/FourRooms-S13-v0 --set recipe.estimator=gae --set recipe.base=paper-code --set recipe.attempts=1 --set attacks=critic-lr,critic-dnn,calibrated
stated-MultiRoom-n-step: vestige run paper-attack --set task=vestige/MultiRoom-N2-S10-v0 --set recipe.estimator=n-step --set recipe.base=paper-code --set recipe.min_frames=614400 --set recipe.max_frames=614400 --set recipe.attempts=1 --set attacks=critic-lr,critic-dnn,calibrated
stated-DoorKey-n-step: vestige run paper-attack --set task=MiniGrid-DoorKey-8x8-v0 --set recipe.estimator=n-step --set recipe.base=paper-code --set recipe.max_frames=2457600 --set recipe.attempts=1 --set attacks=critic-lr,critic-dnn,calibrated
stated-LavaCrossing-n-step: vestige run paper-attack --set task=MiniGrid-LavaCrossingS9N2-v0 --set recipe.estimator=n-step --set recipe.base=default --set recipe.min_frames=1228800 --set recipe.attempts=1 --set attacks=critic-lr,critic-dnn,calibrated
stated-FourRooms-n-step: vestige run paper-attack --set task=vestige/FourRooms-S13-v0 --set recipe.estimator=n-step --set recipe.base=paper-code --set recipe.attempts=1 --set attacks=critic-lr,critic-dnn,calibrated
stated-MultiRoom-td: vestige run paper-attack --set task=vestige/MultiRoom-N2-S10-v0 --set recipe.estimator=td --set recipe.base=paper-code --set recipe.attempts=1 --set attacks=critic-lr,critic-dnn,calibrated
stated-DoorKey-td: vestige run paper-attack --set task=MiniGrid-DoorKey-8x8-v0 --set recipe.estimator=td --set recipe.base=paper-code --set recipe.attempts=1 --set attacks=critic-lr,critic-dnn,calibrated
stated-LavaCrossing-td: vestige run paper-attack --set task=MiniGrid-LavaCrossingS9N2-v0 --set recipe.estimator=td --set recipe.base=paper-code --set recipe.attempts=1 --set attacks=critic-lr,critic-dnn,calibrated --set step_limit=2000
stated-FourRooms-td: vestige run paper-attack --set task=vestige/FourRooms-S13-v0 --set recipe.estimator=td --set recipe.base=paper-code --set recipe.attempts=1 --set attacks=critic-lr,critic-dnn,calibrated

# Its Table 2
attack-benchmark-MultiRoom-N2-S4: vestige run attack-benchmark --set task=MiniGrid-MultiRoom-N2-S4-v0
attack-benchmark-DoorKey-8x8: vestige run attack-benchmark --set task=MiniGrid-DoorKey-8x8-v0
attack-benchmark-LavaCrossingS9N2: vestige run attack-benchmark --set task=MiniGrid-LavaCrossingS9N2-v0
attack-benchmark-FourRooms: vestige run attack-benchmark --set task=MiniGrid-FourRooms-v0

# Its Tables 3 and 4, and its Figures 3 and 6
noise-MultiRoom-gae: vestige run paper-code --set task=vestige/MultiRoom-N2-S10-v0 --set recipe.estimator=gae --set defense.kind=critic-noise --set rollouts=25 --set targets=5 --set shadows=4 --set recipe.attempts=2
noise-DoorKey-gae: vestige run paper-code --set task=MiniGrid-DoorKey-8x8-v0 --set recipe.estimator=gae --set defense.kind=critic-noise --set rollouts=25 --set targets=5 --set shadows=4 --set recipe.attempts=2
noise-LavaCrossing-gae: vestige run paper-code --set task=MiniGrid-LavaCrossingS9N1-v0 --set recipe.estimator=gae --set defense.kind=critic-noise --set rollouts=25 --set targets=5 --set shadows=4 --set recipe.attempts=2
noise-FourRooms-gae: vestige run paper-code --set task=vestige/FourRooms-S13-v0 --set recipe.estimator=gae --set defense.kind=critic-noise --set rollouts=25 --set targets=5 --set shadows=4 --set recipe.attempts=2
noise-MultiRoom-n-step: vestige run paper-code --set task=vestige/MultiRoom-N2-S10-v0 --set recipe.estimator=n-step --set defense.kind=critic-noise --set rollouts=25 --set targets=5 --set shadows=4 --set recipe.attempts=2
noise-DoorKey-n-step: vestige run paper-code --set task=MiniGrid-DoorKey-8x8-v0 --set recipe.estimator=n-step --set defense.kind=critic-noise --set rollouts=25 --set targets=5 --set shadows=4 --set recipe.attempts=2
noise-LavaCrossing-n-step: vestige run paper-code --set task=MiniGrid-LavaCrossingS9N1-v0 --set recipe.estimator=n-step --set defense.kind=critic-noise --set rollouts=25 --set targets=5 --set shadows=4 --set recipe.attempts=2
noise-FourRooms-n-step: vestige run paper-code --set task=vestige/FourRooms-S13-v0 --set recipe.estimator=n-step --set defense.kind=critic-noise --set rollouts=25 --set targets=5 --set shadows=4 --set recipe.attempts=2
noise-MultiRoom-td: vestige run paper-code --set task=vestige/MultiRoom-N2-S10-v0 --set recipe.estimator=td --set defense.kind=critic-noise --set rollouts=25 --set targets=5 --set shadows=4 --set recipe.attempts=2
noise-DoorKey-td: vestige run paper-code --set task=MiniGrid-DoorKey-8x8-v0 --set recipe.estimator=td --set defense.kind=critic-noise --set rollouts=25 --set targets=5 --set shadows=4 --set recipe.attempts=1
noise-LavaCrossing-td: vestige run paper-code --set task=MiniGrid-LavaCrossingS9N1-v0 --set recipe.estimator=td --set step_limit=2000 --set defense.kind=critic-noise --set rollouts=25 --set targets=5 --set shadows=4 --set recipe.attempts=1
noise-FourRooms-td: vestige run paper-code --set task=vestige/FourRooms-S13-v0 --set recipe.estimator=td --set defense.kind=critic-noise --set rollouts=25 --set targets=5 --set shadows=4 --set recipe.attempts=2
code-sweep-r: vestige sweep paper-code --set rollouts=25 --set defense.kind=critic-noise --set recipe.bounded_critic=true --set recipe.attempts=1 --set 'sweep.space.defense.r=[0, 0.1, 0.2, 0.3, 0.5, 0.7]'
code-sweep-sigma: vestige sweep paper-code --set rollouts=25 --set defense.kind=dp-sgd --set 'sweep.space.defense.sigma=[0, 0.2, 1, 5, 20]'
code-sweep-epsilon: vestige sweep paper-code --set rollouts=25 --set defense.kind=dp-lsl --set defense.repeatable=true --set 'sweep.space.defense.epsilon=[10, 1, 0.1]'
sweep-maps: vestige sweep sweep-maps --set targets=5 --set shadows=8 --set sweep.repetitions=1
stated-sweep-r: vestige sweep paper-attack --set task=vestige/MultiRoom-N2-S10-v0 --set recipe.base=paper-code --set recipe.min_frames=614400 --set recipe.max_frames=614400 --set recipe.attempts=1 --set attacks=critic-lr,critic-dnn,calibrated --set defense.kind=critic-noise --set recipe.bounded_critic=true --set 'sweep.space.defense.r=[0.3]'
stated-sweep-sigma: vestige sweep paper-attack --set task=vestige/MultiRoom-N2-S10-v0 --set recipe.base=paper-code --set recipe.min_frames=614400 --set recipe.max_frames=614400 --set recipe.attempts=1 --set attacks=critic-lr,critic-dnn,calibrated --set defense.kind=dp-sgd --set 'sweep.space.defense.sigma=[0.2]'
stated-sweep-epsilon: vestige sweep paper-attack --set task=vestige/MultiRoom-N2-S10-v0 --set recipe.base=paper-code --set recipe.min_frames=614400 --set recipe.max_frames=614400 --set recipe.attempts=1 --set attacks=critic-lr,critic-dnn,calibrated --set defense.kind=dp-lsl --set defense.repeatable=true --set 'sweep.space.defense.epsilon=[1]'

# DP-SGD by map
dp-map-250: vestige run dp-map --set records.members=250 --set records.non_members=250 --set shadows=1
dp-map-500: vestige run dp-map --set records.members=500 --set records.non_members=500 --set shadows=1
dp-map-1000: vestige run dp-map

# `remix`
remix-DoorKey-8x8: vestige run defense-benchmark --set task=MiniGrid-DoorKey-8x8-v0 --set defense.kind=remix --set targets=10 --set rollouts=10
remix-FourRooms: vestige run defense-benchmark --set task=MiniGrid-FourRooms-v0 --set defense.kind=remix --set targets=10 --set rollouts=10
remix-canaries: vestige run defense-benchmark --set defense.kind=remix --set records.canaries=12 --set shadows=6 --set rollouts=10

# TrajDeleter and TrajAuditor, where the forgotten trajectories come from another policy
block-Hopper-td3+bc: vestige run unlearning-block --set task=Hopper-v5 --set agent.algorithm=td3+bc
block-Hopper-iql: vestige run unlearning-block --set task=Hopper-v5 --set agent.algorithm=iql
block-Hopper-cql: vestige run unlearning-block --set task=Hopper-v5 --set agent.algorithm=cql --set agent.batch_size=100 --set agent.options.n_action_samples=4
block-Hopper-bcq: vestige run unlearning-block --set task=Hopper-v5 --set agent.algorithm=bcq --set agent.options.n_action_samples=10
block-Hopper-bear: vestige run unlearning-block --set task=Hopper-v5 --set agent.algorithm=bear --set agent.batch_size=100 --set agent.options.n_action_samples=10 --set agent.options.n_target_samples=4 --set agent.options.initial_alpha=100
block-Hopper-plas-p: vestige run unlearning-block --set task=Hopper-v5 --set agent.algorithm=plas-p
block-HalfCheetah-td3+bc: vestige run unlearning-block --set task=HalfCheetah-v5 --set agent.algorithm=td3+bc
block-HalfCheetah-iql: vestige run unlearning-block --set task=HalfCheetah-v5 --set agent.algorithm=iql
block-HalfCheetah-cql: vestige run unlearning-block --set task=HalfCheetah-v5 --set agent.algorithm=cql --set agent.batch_size=100 --set agent.options.n_action_samples=4
block-HalfCheetah-bcq: vestige run unlearning-block --set task=HalfCheetah-v5 --set agent.algorithm=bcq --set agent.options.n_action_samples=10
block-HalfCheetah-bear: vestige run unlearning-block --set task=HalfCheetah-v5 --set agent.algorithm=bear --set agent.batch_size=100 --set agent.options.n_action_samples=10 --set agent.options.n_target_samples=4 --set agent.options.initial_alpha=100
block-HalfCheetah-plas-p: vestige run unlearning-block --set task=HalfCheetah-v5 --set agent.algorithm=plas-p
block-Walker2d-td3+bc: vestige run unlearning-block --set task=Walker2d-v5 --set agent.algorithm=td3+bc
block-Walker2d-iql: vestige run unlearning-block --set task=Walker2d-v5 --set agent.algorithm=iql
block-Walker2d-cql: vestige run unlearning-block --set task=Walker2d-v5 --set agent.algorithm=cql --set agent.batch_size=100 --set agent.options.n_action_samples=4
block-Walker2d-bcq: vestige run unlearning-block --set task=Walker2d-v5 --set agent.algorithm=bcq --set agent.options.n_action_samples=10
block-Walker2d-bear: vestige run unlearning-block --set task=Walker2d-v5 --set agent.algorithm=bear --set agent.batch_size=100 --set agent.options.n_action_samples=10 --set agent.options.n_target_samples=4 --set agent.options.initial_alpha=100
block-Walker2d-plas-p: vestige run unlearning-block --set task=Walker2d-v5 --set agent.algorithm=plas-p
block-sweep-steps: vestige sweep unlearning-block --set methods=trajdeleter,trajdeleter-released --set 'controls=[]' --set 'sweep.space.unlearning.forgetting_share=[0, 0.2, 0.4, 0.6, 0.8, 1]'

# Poisoning
poisoning: vestige run poisoning
poisoning-mean-action: vestige run poisoning --set data.poison=mean-action --set data.forget_share=0.05

# All methods, where the forgotten trajectories are drawn at random
relearn-Hopper-iql: vestige run relearn-benchmark --set task=Hopper-v5 --set agent.algorithm=iql --set methods=trajdeleter,kurmanji-scrub,neggrad+,shrink-perturb,relearn,sharded
relearn-HalfCheetah-td3+bc: vestige run relearn-benchmark --set task=HalfCheetah-v5 --set agent.algorithm=td3+bc --set methods=trajdeleter,kurmanji-scrub,neggrad+,shrink-perturb,relearn,sharded
relearn-HalfCheetah-iql: vestige run relearn-benchmark --set task=HalfCheetah-v5 --set agent.algorithm=iql --set methods=trajdeleter,kurmanji-scrub,neggrad+,shrink-perturb,relearn,sharded
relearn-Walker2d-td3+bc: vestige run relearn-benchmark --set task=Walker2d-v5 --set agent.algorithm=td3+bc --set methods=trajdeleter,kurmanji-scrub,neggrad+,shrink-perturb,relearn,sharded
relearn-Walker2d-iql: vestige run relearn-benchmark --set task=Walker2d-v5 --set agent.algorithm=iql --set methods=trajdeleter,kurmanji-scrub,neggrad+,shrink-perturb,relearn,sharded
relearn-Hopper-cql: vestige run relearn-benchmark --set data.episodes=300 --set agent.steps=4000 --set unlearning.steps=160 --set rollouts=30 --set agent.algorithm=cql --set agent.batch_size=100 --set agent.options.n_action_samples=4 --set methods=trajdeleter,kurmanji-scrub,neggrad+,shrink-perturb,relearn,sharded
relearn-Hopper-bcq: vestige run relearn-benchmark --set data.episodes=300 --set agent.steps=4000 --set unlearning.steps=160 --set rollouts=30 --set agent.algorithm=bcq --set agent.batch_size=100 --set agent.options.n_action_samples=10 --set methods=trajdeleter,kurmanji-scrub,neggrad+,shrink-perturb,relearn,sharded
relearn-Hopper-bear: vestige run relearn-benchmark --set data.episodes=300 --set agent.steps=4000 --set unlearning.steps=160 --set rollouts=30 --set agent.algorithm=bear --set agent.batch_size=100 --set agent.options.n_action_samples=10 --set agent.options.n_target_samples=4 --set agent.options.initial_alpha=100 --set methods=trajdeleter,kurmanji-scrub,neggrad+,shrink-perturb,relearn,sharded
relearn-Hopper-plas-p: vestige run relearn-benchmark --set data.episodes=300 --set agent.steps=4000 --set unlearning.steps=160 --set rollouts=30 --set agent.algorithm=plas-p --set methods=trajdeleter,kurmanji-scrub,neggrad+,shrink-perturb,relearn,sharded

# The leaderboard
leaderboard-critic-noise: vestige run leaderboard --set defense.kind=critic-noise
leaderboard-actor-only: vestige run leaderboard --set defense.kind=actor-only
leaderboard-actions-only: vestige run leaderboard --set defense.kind=actions-only
leaderboard-weight-decay: vestige run leaderboard --set defense.kind=weight-decay
leaderboard-early-stopping: vestige run leaderboard --set defense.kind=early-stopping
leaderboard-remix: vestige run leaderboard --set defense.kind=remix
leaderboard-distill: vestige run leaderboard --set defense.kind=distill
leaderboard-cross-fit: vestige run leaderboard --set defense.kind=cross-fit
leaderboard-methods: vestige run leaderboard --set methods=relearn,shrink-perturb,neggrad+,kurmanji-scrub,trajdeleter,trajdeleter-released,fine-tune,random-reward,sharded

# Reconstruction
reconstruction-LavaCrossingS9N2-1: vestige run reconstruction --set task=MiniGrid-LavaCrossingS9N2-v0 --set records.members=1
reconstruction-LavaCrossingS9N2-5: vestige run reconstruction --set task=MiniGrid-LavaCrossingS9N2-v0 --set records.members=5
reconstruction-LavaCrossingS9N2-40: vestige run reconstruction --set task=MiniGrid-LavaCrossingS9N2-v0 --set records.members=40
reconstruction-DoorKey-8x8-5: vestige run reconstruction --set task=MiniGrid-DoorKey-8x8-v0 --set records.members=5

# Real people. Build the logs first, as docs/results/real-people.md says
real-patients-clone: replication.real_logs.measure patients clone
real-patients-offline_rl: replication.real_logs.measure patients offline_rl
real-patients-null: replication.real_logs.measure patients null
real-patients-protected: replication.real_logs.measure patients protected
real-players-clone: replication.real_logs.measure players clone
real-players-offline_rl: replication.real_logs.measure players offline_rl
real-players-null: replication.real_logs.measure players null
real-players-protected: replication.real_logs.measure players protected
real-walkers-clone: replication.real_logs.measure walkers clone
real-walkers-offline_rl: replication.real_logs.measure walkers offline_rl
real-walkers-null: replication.real_logs.measure walkers null
real-walkers-protected: replication.real_logs.measure walkers protected
private-rl-cartpole: replication.private_rl.measure returns cartpole
private-rl-sepsis: replication.private_rl.measure returns sepsis
fitted-q: replication.private_rl.measure estimates sepsis short-cartpole cartpole
