---
- name: Destroy the cluster
  ansible.builtin.import_playbook: oneks.cluster.destroy
