---
bugfixes:
  - Groups that avoid each other get a verdict where the search used to run out of time, and a refusal says how many hosts they need.
  - A rebalance may pass through a rule that is broken already, so it mends an C(avoid) that is added to groups which share every host.
  - A hint to run C(rebalance), to allow a replacement, to raise C(oneks_max_moves) or to presume a server dead is given only where a plan with it mends the violation.
  - Runs that deploy at once take turns, so they overfill no host and leave no group half placed. A run that gives up removes its VMs that never started.
minor_changes:
  - The cost of planning a rebalance grows in proportion to the cloud.
