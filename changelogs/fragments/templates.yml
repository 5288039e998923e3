---
minor_changes:
  - "``deployment.template``, or a group's own ``template``, bases nodes on a VM template of the site. Its requirements, devices, disks and leases count in the verdict, and a change to it is drift."
  - "``nics`` gives a group further NICs, and ``vm_attributes`` any other attribute of an OpenNebula template."
  - Drift names each setting, with the old and the new value unless that may be a secret.
  - "oneks_upgrade - the report names both VMs of a replacement, and so does the new result ``successors``."
  - "A VM that has a NIC, a security group or a device that was added by hand is replaced only with ``oneks_allow_replace``, and the message names what would be lost."
