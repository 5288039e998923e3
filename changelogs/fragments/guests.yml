---
bugfixes:
  - >-
    A drain evicts each pod once, accepts a namespace that is being deleted, and waits until the pods' volumes are
    detached. It outlasts a server that answers 500 or not at all.
