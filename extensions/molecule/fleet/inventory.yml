---
fleet:
  vars:
    oneks_name: "{{ inventory_hostname }}"
    oneks_provisioner: none
    oneks_workers: [{name: general, count: 2}]
    deployment:
      cluster: east
      networks: {public: public, private: east-private}
      scheduling: {policy: spread}
  hosts:
    production:
      oneks_control_plane: {flavour: ha}
    staging: {}
    recovery:
      oneks_cluster: west
      oneks_private_network: west-private
