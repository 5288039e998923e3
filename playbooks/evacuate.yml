---
- name: Empty hosts of every Kubernetes cluster
  hosts: "{{ oneks_hosts | default('localhost') }}"
  connection: local
  gather_facts: false
  roles:
    - oneks.cluster.evacuate
