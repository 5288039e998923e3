"""What runs inside the VMs, imitated: the guest agent, RKE2 and the Kubernetes API."""
