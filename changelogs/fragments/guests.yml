---
bugfixes:
  - >-
    A drain evicts each pod once, accepts a namespace that is being deleted, and waits until the pods' volumes are
    detached. It outlasts a server that answers 500 or not at all.
  - The router and the seed get SSH keys without their comments, where one would stop their scripts.
  - Under ``cluster_api``, ``flannel`` and ``none`` are refused, and validation says what LoadBalancer Services need.
