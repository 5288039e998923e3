---
minor_changes:
  - The playbook and role ``evacuate`` let an administrator empty hosts of every owner's deployments, stock OneKS
    clusters and OneKE services. All moves are planned before the first, and ``oneks_refill`` lets the clusters return.
  - An example play with ``serial`` patches every hypervisor in turn. The module ``oneks_host`` disables and enables them.
  - oneks_rebalance - ``evacuate`` also takes an attribute, such as ``RACK=r2``.
