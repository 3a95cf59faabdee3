# Push one object into a 4 cm goal with a held 20 cm stick, in at most 10 pushes (ARIC, section V-C).
task:
  name: push_with_stick
