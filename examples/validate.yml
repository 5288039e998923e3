---
- name: Validate the cluster
  ansible.builtin.import_playbook: oneks.cluster.validate
