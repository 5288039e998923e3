---
- name: Destroy the clusters
  ansible.builtin.import_playbook: oneks.cluster.destroy
  vars:
    oneks_hosts: clusters
