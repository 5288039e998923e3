---
- name: Run the example, with a look at each host in the place of its patch
  ansible.builtin.import_playbook: ../../../examples/maintenance/patch-hypervisors.yml
  vars:
    patch_tasks: "{{ inventory_dir }}/empty.yml"
