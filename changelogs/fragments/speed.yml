---
bugfixes:
  - Groups that avoid each other get a verdict where the search used to run out of time, and a refusal says how many hosts they need.
