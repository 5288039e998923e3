---
bugfixes:
  - >-
    A drain evicts each pod once, accepts a namespace that is being deleted, and waits until the pods' volumes are
    detached. It outlasts a server that answers 500 or not at all.
  - The router and the seed get SSH keys without their comments, where one would stop their scripts.
  - Under ``cluster_api``, ``flannel`` and ``none`` are refused, and validation says what LoadBalancer Services need.
  - A node installs only once its contextualisation has ended, and RKE2 starts after that at every boot.
  - An install runs detached for as long as its download grows. A download that breaks off is resumed or reported.
  - A mirror serves the images of every network plugin.
  - New nodes no longer get their topology labels and their own back from RKE2 at every start.
  - The VMs of a router change one at a time, and the run waits until it serves, also before an old one ends.
  - A server leaves the router before it leaves etcd. Without a router, the kubeconfig follows the servers.
  - Guest commands stay under a host's limit, leave no ``ERROR`` on a VM, and say why a result does not come.
  - Validation refuses a control-plane taint that RKE2's jobs do not tolerate, a change to an option on which servers
    must agree, and a context value that stops the router or the seed. It advises on hosts with the ``qemu`` monitor driver.
  - Progress lines appear at once when the output is a pipe.
minor_changes:
  - "``oneks_kubernetes`` takes ``registries``, ``manifests``, ``ingress`` and ``backup_store``."
  - The playbooks ``backup`` and ``restore`` save etcd in an S3 bucket, and rebuild a lost control plane from it.
  - "``audit`` warns 60 days before a certificate expires."
