---
- name: Validate and build the cluster
  ansible.builtin.import_playbook: oneks.cluster.site
