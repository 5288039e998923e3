---
# yaml-language-server: $schema=../../../schemas/variables.json
oneks_name: shop
# VMs only. Remove this line to have RKE2 installed on them.
oneks_provisioner: none

# `ansible-playbook oneks.cluster.discover` prints this block for your own cloud.
deployment:
  cluster: {id: 100}
  networks:
    public: {id: 0}
    private: {id: 1}
  scheduling: {policy: spread}

oneks_control_plane: {flavour: ha}
oneks_workers:
  - name: general
    flavour: small
    count: 6
    scheduling: {policy: balance}
