---
- name: Place the control plane
  oneks.cluster.oneks_vm:
    from_variables: true
    group: control_plane
  register: oneks_control_plane_vms

- name: Bring up Kubernetes
  oneks.cluster.oneks_kubernetes:
    from_variables: true
    group: control_plane
  when: oneks_control_plane_vms.has_kubernetes
