---
- name: Verify
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Look the deployment up
      oneks.cluster.oneks_info:
        from_variables: true
      register: found

    - name: Every VM runs, the seed is gone, and the workers are spread
      ansible.builtin.assert:
        that:
          - found.vms | map(attribute='state') | list == ['RUNNING'] * 8
          - found.vms | selectattr('group', 'eq', 'general') | map(attribute='host') | unique | length == 4
