---
scenario:
  name: maintenance
  # Each run of the play moves VMs, so there is no test of idempotence.
  test_sequence: [prepare, converge, verify, destroy]
