---
- name: No cluster has a VM on the host
  oneks.cluster.oneks_info:
    name: "{{ item }}"
    owner: "{{ hostvars[item].oneks_owner | default(omit) }}"
  loop: "{{ groups.clusters }}"
  register: found
  failed_when: not found.exists or inventory_hostname in found.vms | map(attribute='host')
