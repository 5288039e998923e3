---
- name: Destroy the fleet
  ansible.builtin.import_playbook: oneks.cluster.destroy
  vars:
    oneks_hosts: fleet
