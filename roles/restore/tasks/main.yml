---
- name: Rebuild the control plane
  oneks.cluster.oneks_restore:
    from_variables: true
  register: oneks_restoring

- name: Show what was restored
  ansible.builtin.debug:
    msg: "{{ oneks_restoring.report }}"
