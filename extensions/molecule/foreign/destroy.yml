---
- name: Destroy, by the name alone
  hosts: bastion
  gather_facts: false
  roles:
    - role: oneks.cluster.destroy
      oneks_name: foreign
