---
- name: Remove all that the deployment made
  oneks.cluster.oneks_vm:
    from_variables: true
    state: absent
  register: oneks_removal

- name: Show what went
  ansible.builtin.debug:
    msg: "{{ oneks_removal.report }}"
