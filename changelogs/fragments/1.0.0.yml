release_summary: Validates, builds, audits, rebalances and upgrades Kubernetes clusters on OpenNebula, by a placement policy.
known_issues:
  - RKE2, the seed appliance and Cluster API's provider have not been run on booted guests. See docs/testing.md.
