---
minor_changes:
  - With C(oneks_group), every member of that OpenNebula group runs the one deployment, under one lock.
  - The playbook C(transfer) hands a whole deployment to another user, within that user's quotas.
  - C(oneks_remove) chooses which VMs go in a scale-down, and C(oneks_replace) makes C(upgrade) replace a named VM.
  - With C(oneks_in_place), C(upgrade) changes CPU, memory, disks, NICs, security groups, RKE2's configuration and the
    Kubernetes version on the same VMs.
bugfixes:
  - For a node that has joined and is not Ready, C(audit) names C(oneks_replace). It used to name C(site), which did nothing.
  - An upgrade takes a server that is not Ready out of etcd before its successor joins.
