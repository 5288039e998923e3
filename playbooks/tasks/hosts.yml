---
# Ansible chooses a play's hosts before it reads any host's variables.
# And a role's check of its arguments would read all of a large variable first, for minutes.
- name: Stop if the variables cannot be used
  ansible.builtin.fail:
    msg: "{{ query('oneks.cluster.oversized') | join(' ') or misplaced }}"
  vars:
    misplaced: >-
      oneks_hosts is set in the inventory, where it cannot choose the hosts of a play.
      Remove it there, and pass it with -e oneks_hosts=GROUP.
  when: >-
    query("oneks.cluster.oversized") | length > 0
    or (inventory_hostname == "localhost"
        and ("localhost" not in query("ansible.builtin.inventory_hostnames", oneks_hosts) if oneks_hosts is defined
             else groups.all | map("extract", hostvars) | selectattr("oneks_hosts", "defined") | list | length > 0))
