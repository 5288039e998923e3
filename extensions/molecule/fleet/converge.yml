---
- name: Converge the fleet
  ansible.builtin.import_playbook: oneks.cluster.site
  vars:
    oneks_hosts: fleet
