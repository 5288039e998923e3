---
bugfixes:
  - Restricted attributes are checked against the front end's own lists, on the very objects that would be sent.
  - Generic quotas, the datastore that a disk is charged to, and free space are counted as OpenNebula counts them.
  - The scheduler is told which system datastores cannot take the images.
  - Nodes get only address ranges in which they reach each other and their router.
  - Validation refuses locked objects, security groups that the user may not use, and VM operations that the site keeps
    for administrators.
  - A login token for one group is held to that group's quotas and rights.
  - An import no longer takes the site's defaults, such as persistence.
  - "``arch: aarch64`` gets its own images, firmware and machine. An appliance that was imported by hand is recognised."
  - Input that is too large, a character that OpenNebula cannot store, and memory that cannot boot are refused at once.
security_fixes:
  - By default only an image of the deployment's owner or of an administrator is booted.
minor_changes:
  - Among equal hosts, a VM keeps off one whose PCI devices it would not use.
