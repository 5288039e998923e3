---
all:
  hosts:
    localhost:
      ansible_connection: local
      oneks_name: molecule
      oneks_provisioner: none
      deployment:
        cluster: east
        networks: {public: public, private: east-private}
        scheduling: {policy: spread}
      oneks_control_plane: {flavour: ha}
      oneks_workers: [{name: general, count: 4}]
