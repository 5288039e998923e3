---
# What is done to each empty host. Put your own tasks here.
- name: Upgrade every package  # noqa: package-latest
  become: true
  ansible.builtin.package:
    name: "*"
    state: latest

- name: Reboot
  become: true
  ansible.builtin.reboot:
