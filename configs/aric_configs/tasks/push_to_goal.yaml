# Push one object into a 4 cm goal in at most 10 pushes (ARIC, section V-C).
# Keys that are left out keep their defaults; docs/training.md lists them all.
task:
  name: push_to_goal
