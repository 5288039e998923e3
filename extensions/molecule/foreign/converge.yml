---
- name: Someone else's play, on a host of their own and with no facts
  hosts: bastion
  gather_facts: false
  vars:
    oneks_name: foreign
    oneks_provisioner: none
    deployment: {cluster: 100, networks: {public: 0, private: 1}}
    oneks_workers: [{name: general, count: 1}]
  tasks:
    - name: Note the variables as they were
      ansible.builtin.set_fact:
        names_before: "{{ query('varnames', '.*') }}"

    - name: Validate
      ansible.builtin.import_role:
        name: oneks.cluster.validate

    - name: Make the seed
      ansible.builtin.import_role:
        name: oneks.cluster.seed

    - name: Make the control plane
      ansible.builtin.include_role:
        name: oneks.cluster.control_plane

    - name: Make the workers
      ansible.builtin.import_role:
        name: oneks.cluster.workers

    - name: The roles have added only variables with their prefix
      ansible.builtin.assert:
        that: query('varnames', '^(?!oneks_|ansible_|names_before$)') | difference(names_before) == []
