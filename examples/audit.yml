---
- name: Audit the cluster
  ansible.builtin.import_playbook: oneks.cluster.audit
