---
- name: Write the kubeconfig
  oneks.cluster.oneks_kubeconfig:
    from_variables: true
  register: oneks_fetched

- name: Show the outcome
  ansible.builtin.debug:
    msg: "{{ oneks_fetched.report }}"
