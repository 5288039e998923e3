---
- name: Replace the outdated VMs
  oneks.cluster.oneks_upgrade:
    from_variables: true
  register: oneks_upgrading

- name: Show what was replaced
  ansible.builtin.debug:
    msg: "{{ oneks_upgrading.report }}"
