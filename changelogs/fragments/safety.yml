---
minor_changes:
  - A verdict lists the VMs that ``site`` would terminate in ``plan.removals``, and counts them in its first line.
  - "``oneks_result_file`` writes a playbook's result as JSON, also when it fails."
  - "``rebalance`` and ``upgrade`` return ``complete``, and warn of what is left. ``upgrade`` takes ``oneks_max_moves``."
  - "``oneks_presume_dead`` restarts a VM of a dead host on another one, where its disks are on shared storage."
  - "``oneks_run_in_controller: false`` runs each module as a process of its own."
bugfixes:
  - A count, a size or a provisioner that the variables leave out no longer removes or replaces a VM.
  - A run refuses to end a VM if ``oneks_name`` is empty or a variable is misspelt.
  - Two VMs that claim one place are refused, and so is a VM that lost its tag or changed owner. See ``oneks_forget``.
  - Hosts of a play that describe one deployment differently are refused, and so is ``oneks_hosts`` in the inventory.
  - A VM whose boot fails after a migration is kept. A locked VM gets no successor.
  - Replacing a node that has data disks needs ``oneks_allow_replace``.
  - A migration counts only once the VM has arrived, and ``changes`` lists only what happened.
  - "``state: absent`` with an unknown group is an error."
  - A VM that hangs in a passing state fails an audit, and no longer blocks ``upgrade`` or ``destroy``.
  - Calls are repeated throughout an election among the front ends.
security_fixes:
  - The cloud controller's image is pinned to v0.1.2.
