---
- name: Destroy the deployment
  hosts: "{{ oneks_hosts | default('localhost') }}"
  connection: local
  gather_facts: false
  roles:
    - oneks.cluster.destroy
