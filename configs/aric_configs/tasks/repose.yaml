# Turn a target by 53 degrees and part it 12 cm from up to four others, in at most 10 pushes (ARIC, section V-A).
task:
  name: repose
head:
  offsets: [-0.75, -0.35, 0.0, 0.35, 0.75]
  run_ups: [0.002, 0.022]
tac:
  batch_size: 96
  actor_batch_size: 16
  learning_rate: 0.0015
  averaging_rate: 0.005
training:
  steps: 90000
  replay_size: 50000
  environments: 64
  updates_per_step: 5
  validate_every: 15000
  validation_episodes: 384
