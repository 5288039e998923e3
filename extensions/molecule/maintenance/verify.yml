---
- name: Verify
  hosts: clusters
  gather_facts: false
  tasks:
    - name: Each cluster keeps its rules, and the workers are balanced over all hosts again
      oneks.cluster.oneks_audit:
        from_variables: true
      register: audit
      failed_when: >-
        not audit.compliant
        or audit.vms | selectattr('group', 'eq', 'general') | map(attribute='host') | unique | length
           != (4 if inventory_hostname == 'team' else 0)
