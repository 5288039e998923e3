---
- name: Place the workers
  oneks.cluster.oneks_vm:
    from_variables: true
    all_workers: true
  register: oneks_placed_vms

- name: Join the workers
  oneks.cluster.oneks_kubernetes:
    from_variables: true
    all_workers: true
  register: oneks_joined_nodes
  when: oneks_placed_vms.has_kubernetes

- name: Show the cluster
  ansible.builtin.debug:
    msg: "{{ oneks_joined_nodes.report | default(oneks_placed_vms.report) }}"
