---
- name: Destroy
  ansible.builtin.import_playbook: oneks.cluster.destroy

- name: Verify that nothing is left
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Look the deployment up
      oneks.cluster.oneks_info:
        from_variables: true
      register: found
      failed_when: found.exists
