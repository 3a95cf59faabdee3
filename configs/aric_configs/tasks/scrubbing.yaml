# Sweep 4 to 8 blocks out of a 14 cm square with a held brush, in at most 10 pushes (ARIC, section V-C).
task:
  name: scrubbing
training:
  steps: 15000
  environments: 64
  updates_per_step: 12
  validate_every: 5000
  validation_episodes: 192
