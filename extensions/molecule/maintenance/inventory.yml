---
all:
  vars:
    ansible_connection: local
clusters:
  vars:
    oneks_name: "{{ inventory_hostname }}"
    oneks_provisioner: none
    oneks_seed: {enabled: false}
    oneks_control_plane: {flavour: ha}
    deployment:
      cluster: east
      networks: {public: public, private: east-private}
  hosts:
    shop:
      oneks_policy: spread
    team:
      oneks_owner: tenant
      oneks_workers: [{name: general, count: 4, scheduling: {policy: balance}}]
hypervisors:
  hosts:
    east-1: {}
    east-2: {}
