---
- name: Read the cloud
  oneks.cluster.oneks_discover:
    from_variables: true
  register: oneks_discovery

- name: Show what it offers
  ansible.builtin.debug:
    msg: "{{ oneks_discovery.report }}"
