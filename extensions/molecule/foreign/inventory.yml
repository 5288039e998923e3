---
all:
  hosts:
    bastion:
      ansible_connection: local
