---
- name: Restore the policy
  oneks.cluster.oneks_rebalance:
    from_variables: true
  register: oneks_rebalancing

- name: Show the moves
  ansible.builtin.debug:
    msg: "{{ oneks_rebalancing.report }}"
