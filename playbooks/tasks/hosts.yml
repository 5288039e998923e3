---
# Ansible chooses a play's hosts before it reads any host's variables.
- name: Stop if oneks_hosts is set in the inventory
  ansible.builtin.fail:
    msg: >-
      oneks_hosts is set in the inventory, where it cannot choose the hosts of a play.
      Remove it there, and pass it with -e oneks_hosts=GROUP.
  when:
    - inventory_hostname == "localhost"
    - >-
      (oneks_hosts is defined and "localhost" not in query("ansible.builtin.inventory_hostnames", oneks_hosts))
      or (oneks_hosts is undefined
          and groups.all | map("extract", hostvars) | selectattr("oneks_hosts", "defined") | list | length > 0)

# A role's check of its arguments would read all of them first, for minutes.
- name: Stop if a variable is too large
  ansible.builtin.fail:
    msg: "{{ query('oneks.cluster.oversized') | join(' ') }}"
  when: query("oneks.cluster.oversized") | length > 0
