---
- name: Build the clusters of two owners
  hosts: clusters
  gather_facts: false
  tasks:
    - name: Make every VM
      oneks.cluster.oneks_vm:
        from_variables: true
