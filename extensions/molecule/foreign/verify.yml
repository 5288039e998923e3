---
- name: Verify
  hosts: bastion
  gather_facts: false
  tasks:
    - name: The router, the control plane and the worker exist
      oneks.cluster.oneks_info:
        name: foreign
      register: found
      failed_when: found.vms | map(attribute='group') | list != ['router', 'control_plane', 'general']
