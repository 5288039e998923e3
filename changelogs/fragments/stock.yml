---
minor_changes:
  - >-
    The provisioner ``oneks`` audits, places and labels the clusters of the stock OneKS server with the VMs that they have.
    With ``oneks_server_url`` it also creates, scales, upgrades and deletes them. The playbook ``release`` takes its rules off.
  - The inventory plugin and ``discover`` list the stock OneKS server's clusters.
