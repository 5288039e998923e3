---
- name: Validate the deployment
  ansible.builtin.import_playbook: validate.yml
  vars:
    oneks_show_plan: false  # The run ends with the same table.

- name: Build the cluster
  hosts: "{{ oneks_hosts | default('localhost') }}"
  connection: local
  gather_facts: false
  roles:
    - oneks.cluster.seed
    - oneks.cluster.control_plane
    - oneks.cluster.workers
