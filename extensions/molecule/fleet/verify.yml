---
- name: Verify
  hosts: fleet
  connection: local
  gather_facts: false
  tasks:
    - name: Audit each cluster
      oneks.cluster.oneks_audit:
        from_variables: true
      register: audit

    - name: Each is in its own OpenNebula cluster, with its own size
      ansible.builtin.assert:
        that:
          - audit.vms | map(attribute='cluster') | unique == [oneks_cluster | default('east')]
          - audit.vms | length == (6 if inventory_hostname == 'production' else 4)
