# Turn a target by 53 degrees and part it 12 cm from up to four others, in at most 10 pushes (ARIC, section V-A).
task:
  name: repose
head:
  offsets: [-0.75, -0.35, 0.0, 0.35, 0.75]
  run_ups: [0.002, 0.022]
training:
  steps: 40000
  environments: 64
  updates_per_step: 8
  validate_every: 12000
  validation_episodes: 256
