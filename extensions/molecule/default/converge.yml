---
- name: Converge
  ansible.builtin.import_playbook: oneks.cluster.site
