---
ancestor: null
releases:
  1.0.0:
    changes:
      known_issues:
        - RKE2, the seed appliance and Cluster API's provider have not been run on
          booted guests. See docs/testing.md.
      release_summary: Validates, builds, audits, rebalances and upgrades Kubernetes
        clusters on OpenNebula, by a placement policy.
    fragments:
      - 1.0.0.yml
    modules:
      - description: Check that a running Kubernetes cluster still keeps its placement
          policy
        name: oneks_audit
        namespace: ''
      - description: List the OpenNebula clusters on which Kubernetes could be placed
        name: oneks_discover
        namespace: ''
      - description: Return a Kubernetes cluster's VMs, hosts and endpoint
        name: oneks_info
        namespace: ''
      - description: Turn placed VMs into Kubernetes nodes that know their fault domains
        name: oneks_kubernetes
        namespace: ''
      - description: Restore a Kubernetes cluster's placement policy with the fewest
          moves
        name: oneks_rebalance
        namespace: ''
      - description: Roll out a changed size, image, configuration or Kubernetes version
        name: oneks_upgrade
        namespace: ''
      - description: Say whether a Kubernetes cluster can be placed on OpenNebula,
          and where
        name: oneks_validate_placement
        namespace: ''
      - description: Make the VMs of a Kubernetes cluster's groups match the plan
        name: oneks_vm
        namespace: ''
    plugins:
      inventory:
        - description: List the nodes of Kubernetes clusters on OpenNebula, by deployment,
            group and fault domain
          name: oneks
          namespace: null
    release_date: '2026-12-25'
