---
- name: Look at every Kubernetes cluster on the cloud
  hosts: "{{ oneks_hosts | default('localhost') }}"
  connection: local
  gather_facts: false
  roles:
    - oneks.cluster.fleet
