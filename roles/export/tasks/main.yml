---
- name: Read the stored variables
  oneks.cluster.oneks_export:
    from_variables: true
  register: oneks_exported

- name: Show the outcome
  ansible.builtin.debug:
    msg: "{{ oneks_exported.report }}"
