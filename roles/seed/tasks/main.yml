---
- name: Place the router and the seed
  oneks.cluster.oneks_vm:
    from_variables: true
    group: [router, seed]
  register: oneks_seed_vms

- name: Prove the placement from the seed
  oneks.cluster.oneks_kubernetes:
    from_variables: true
    group: seed
  when: oneks_seed_vms.has_kubernetes
