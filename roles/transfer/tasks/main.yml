---
- name: Give every object to the new owner
  oneks.cluster.oneks_transfer:
    from_variables: true
  register: oneks_transferring

- name: Show what was done
  ansible.builtin.debug:
    msg: "{{ oneks_transferring.report }}"
