---
ancestor: null
releases:
  1.0.0:
    changes:
      known_issues:
        - RKE2, the seed appliance and Cluster API's provider have not been run on
          booted guests. See docs/testing.md.
      release_summary: Validates, builds, audits, rebalances and upgrades Kubernetes
        clusters on OpenNebula, by a placement policy.
    fragments:
      - 1.0.0.yml
    modules:
      - description: Check that a running Kubernetes cluster still keeps its placement
          policy
        name: oneks_audit
        namespace: ''
      - description: List the OpenNebula clusters on which Kubernetes could be placed
        name: oneks_discover
        namespace: ''
      - description: Return a Kubernetes cluster's VMs, hosts and endpoint
        name: oneks_info
        namespace: ''
      - description: Turn placed VMs into Kubernetes nodes that know their fault domains
        name: oneks_kubernetes
        namespace: ''
      - description: Restore a Kubernetes cluster's placement policy with the fewest
          moves
        name: oneks_rebalance
        namespace: ''
      - description: Roll out a changed size, image, configuration or Kubernetes version
        name: oneks_upgrade
        namespace: ''
      - description: Say whether a Kubernetes cluster can be placed on OpenNebula,
          and where
        name: oneks_validate_placement
        namespace: ''
      - description: Make the VMs of a Kubernetes cluster's groups match the plan
        name: oneks_vm
        namespace: ''
    plugins:
      inventory:
        - description: List the nodes of Kubernetes clusters on OpenNebula, by deployment,
            group and fault domain
          name: oneks
          namespace: null
    release_date: '2026-12-25'
  1.1.0:
    changes:
      bugfixes:
        - A VM that hangs in a passing state fails an audit, and no longer blocks
          ``upgrade`` or ``destroy``.
        - A VM whose boot fails after a migration is kept. A locked VM gets no successor.
        - A count, a size or a provisioner that the variables leave out no longer
          removes or replaces a VM.
        - A drain evicts each pod once, accepts a namespace that is being deleted,
          and waits until the pods' volumes are detached. It outlasts a server that
          answers 500 or not at all.
        - A hint to run ``rebalance``, to allow a replacement, to raise ``oneks_max_moves``
          or to presume a server dead is given only where a plan with it repairs the
          violation.
        - A login token for one group is held to that group's quotas and rights.
        - A migration counts only once the VM has arrived, and ``changes`` lists only
          what happened.
        - A mirror serves the images of every network plugin.
        - A node installs only once its contextualisation has ended, and RKE2 starts
          after that at every boot.
        - A rebalance may pass through a rule that is broken already, so it repairs
          an ``avoid`` that is added to groups which share every host.
        - A run refuses to end a VM if ``oneks_name`` is empty or a variable is misspelt.
        - A server leaves the router before it leaves etcd. Without a router, the
          kubeconfig follows the servers.
        - An import no longer takes the site's defaults, such as persistence.
        - An install runs detached for as long as its download grows. A download that
          breaks off is resumed or reported.
        - An upgrade takes a server that is not Ready out of etcd before its successor
          joins.
        - Calls are repeated throughout an election among the front ends.
        - For a node that has joined and is not Ready, ``audit`` names ``oneks_replace``.
          It used to name ``site``, which did nothing.
        - Generic quotas, the datastore that a disk is charged to, and free space
          are counted as OpenNebula counts them.
        - Groups that avoid each other get a verdict where the search used to run
          out of time, and a refusal says how many hosts they need.
        - Guest commands stay under a host's limit, leave no ``ERROR`` on a VM, and
          say why a result does not come.
        - Hosts of a play that describe one deployment differently are refused, and
          so is ``oneks_hosts`` in the inventory.
        - Input that is too large, a character that OpenNebula cannot store, and memory
          that cannot boot are refused at once.
        - New nodes no longer get their topology labels and their own back from RKE2
          at every start.
        - Nodes get only address ranges in which they reach each other and their router.
        - Progress lines appear at once when the output is a pipe.
        - Replacing a node that has data disks needs ``oneks_allow_replace``.
        - Restricted attributes are checked against the front end's own lists, on
          the very objects that would be sent.
        - Runs that deploy at once take turns, so they overfill no host and leave
          no group half placed. A run that gives up removes its VMs that never started.
        - The VMs of a router change one at a time, and the run waits until it serves,
          also before an old one ends.
        - The deployments of one play are judged against the same capacity, addresses
          and quotas.
        - The router and the seed get SSH keys without their comments, where one would
          stop their scripts.
        - The scheduler is told which system datastores cannot take the images.
        - Two VMs that claim one place are refused, and so is a VM that lost its tag
          or changed owner. See ``oneks_forget``.
        - Under ``cluster_api``, ``flannel`` and ``none`` are refused, and validation
          says what LoadBalancer Services need.
        - Validation refuses a control-plane taint that RKE2's jobs do not tolerate,
          a change to an option on which servers must agree, and a context value that
          stops the router or the seed. It advises on hosts with the ``qemu`` monitor
          driver.
        - Validation refuses locked objects, security groups that the user may not
          use, and VM operations that the site keeps for administrators.
        - '``arch: aarch64`` gets its own images, firmware and machine. An appliance
          that was imported by hand is recognised.'
        - '``state: absent`` with an unknown group is an error.'
      known_issues:
        - RKE2's own binary, the seed appliance and Cluster API's provider have not
          been run. See docs/testing.md.
      minor_changes:
        - A VM that has a NIC, a security group or a device that was added by hand
          is replaced only with ``oneks_allow_replace``, and the message names what
          would be lost.
        - A verdict lists the VMs that ``site`` would terminate in ``plan.removals``,
          and counts them in its first line.
        - Among equal hosts, a VM keeps off one whose PCI devices it would not use.
        - An example play with ``serial`` patches every hypervisor in turn. The module
          ``oneks_host`` disables and enables them.
        - Drift names each setting, with the old and the new value unless that may
          be a secret.
        - The AWX stats ``oneks_verdicts``, ``oneks_plans`` and ``oneks_audits`` hold
          an entry for each host of a play.
        - The cost of planning a rebalance grows in proportion to the cloud.
        - The inventory plugin and ``discover`` list the stock OneKS server's clusters.
        - The playbook ``fleet`` shows what would stop each Kubernetes cluster on
          the cloud, and how far each can grow. ``audit`` gains the same fault domains,
          the router and the headroom.
        - The playbook ``transfer`` hands a whole deployment to another user, within
          that user's quotas.
        - The playbook and role ``evacuate`` let an administrator empty hosts of every
          owner's deployments, stock OneKS clusters and OneKE services. All moves
          are planned before the first, and ``oneks_refill`` lets the clusters return.
        - The playbooks ``backup`` and ``restore`` save etcd in an S3 bucket, and
          rebuild a lost control plane from it.
        - The playbooks ``export`` and ``kubeconfig`` need only a deployment's name.
          ``discover`` lists the deployments.
        - The provisioner ``oneks`` audits, places and labels the clusters of the
          stock OneKS server with the VMs that they have. With ``oneks_server_url``
          it also creates, scales, upgrades and deletes them. The playbook ``release``
          takes its rules off.
        - Validation and ``audit`` name the rules that OneDRS does not keep.
        - With ``oneks_group``, every member of that OpenNebula group runs the one
          deployment, under one lock.
        - With ``oneks_in_place``, ``upgrade`` changes CPU, memory, disks, NICs, security
          groups, RKE2's configuration and the Kubernetes version on the same VMs.
        - '``audit`` warns 60 days before a certificate expires.'
        - '``deployment.survive`` is a hard rule that the cluster outlasts the loss
          of any one host or rack.'
        - '``deployment.template``, or a group''s own ``template``, bases nodes on
          a VM template of the site. Its requirements, devices, disks and leases count
          in the verdict, and a change to it is drift.'
        - '``nics`` gives a group further NICs, and ``vm_attributes`` any other attribute
          of an OpenNebula template.'
        - '``oneks_kubernetes`` takes ``registries``, ``manifests``, ``ingress`` and
          ``backup_store``.'
        - '``oneks_presume_dead`` restarts a VM of a dead host on another one, where
          its disks are on shared storage.'
        - '``oneks_remove`` chooses which VMs go in a scale-down, and ``oneks_replace``
          makes ``upgrade`` replace a named VM.'
        - '``oneks_result_file`` writes a playbook''s result as JSON, also when it
          fails.'
        - '``oneks_run_in_controller: false`` runs each module as a process of its
          own.'
        - '``rebalance`` and ``upgrade`` return ``complete``, and warn of what is
          left. ``upgrade`` takes ``oneks_max_moves``.'
        - oneks_rebalance - ``evacuate`` also takes an attribute, such as ``RACK=r2``.
        - oneks_upgrade - the report names both VMs of a replacement, and so does
          the new result ``successors``.
      release_summary: Ends no VM without a request, places the clusters of the stock
        OneKS server, and maintains all clusters of a cloud at once. The first ``site``
        of this release stores the variables in the record, which release 1.0 then
        refuses to read. So upgrade every controller of a deployment together.
      security_fixes:
        - By default only an image of the deployment's owner or of an administrator
          is booted.
        - The cloud controller's image is pinned to v0.1.2.
    fragments:
      - evacuate.yml
      - fleet.yml
      - guests.yml
      - safety.yml
      - sites.yml
      - speed.yml
      - stock.yml
      - teams.yml
      - templates.yml
    modules:
      - description: Take a snapshot of etcd off the servers, and write all that a
          restore needs
        name: oneks_backup
        namespace: ''
      - description: Empty hosts of the VMs of every Kubernetes cluster
        name: oneks_evacuate
        namespace: ''
      - description: Give back the variables that a deployment was built with
        name: oneks_export
        namespace: ''
      - description: Show what would stop each Kubernetes cluster on the cloud, and
          how far each can grow
        name: oneks_fleet
        namespace: ''
      - description: Disable hosts for their maintenance, and enable them again
        name: oneks_host
        namespace: ''
      - description: Fetch a Kubernetes cluster's kubeconfig
        name: oneks_kubeconfig
        namespace: ''
      - description: Rebuild a lost control plane from a backup
        name: oneks_restore
        namespace: ''
      - description: Hand a whole deployment to another OpenNebula user
        name: oneks_transfer
        namespace: ''
    plugins:
      lookup:
        - description: Name the variables of a deployment that are too large to be
            read
          name: oversized
          namespace: null
    release_date: '2026-12-25'
  1.2.0:
    changes:
      bugfixes:
        - A control-plane node that leaves etcd cannot join it again.
        - A deleted Node is awaited until its finalizers let it go.
        - A new Node gets no pod before it has its labels, and ``evacuate`` corrects
          the labels.
        - A protected deployment loses no data disk to a lower count alone. A group
          whose ``disks`` were removed from the variables gets no new VM.
        - A zombie is neither moved nor started twice, and ``evacuate`` lists wild
          guests. A VM goes only to a host that offers its CPU.
        - All playbooks judge a control-plane node, a move and a dead host in the
          same way.
        - An ``oneks_hosts`` that matches no host is refused.
        - An evacuation keeps to the owner's protection and refusal, and to the owner's
          VDC.
        - Interrupted work is finished as it was planned, whichever playbook finds
          it. A failure advises ``destroy`` only if no node has ever run.
        - One cluster's snapshots no longer push out those of another in the same
          bucket.
        - OneDRS is blocked from groups whose spread it would break.
        - Runs work through a follower of an HA zone.
        - Validation of ``cluster_api`` names a site that keeps its user from starting
          or terminating the seed.
        - Validation refuses template attributes and RKE2 settings that cannot start
          or cannot be undone, and the unsafe step to etcd 3.6.
        - '``audit`` checks the Nodes without a kubeconfig file, or says that it could
          not.'
        - '``upgrade`` of a stock cluster is refused up to OpenNebula 7.4.0, where
          it would leave the cluster stuck.'
      known_issues:
        - RKE2's own binary, the seed appliance, Cluster API's provider and Sunstone
          have not been run. See docs/testing.md.
      major_changes:
        - The playbook ``maintain`` keeps every cluster to its policy, with no variables.
          It takes ``oneks_default_policy`` and ``oneks_fenced``, and heals nodes
          whose owner has set ``heal``.
        - The playbook ``plan`` lists each change with its old value, its new value
          and its impact. With ``oneks_approved_plan``, a run refuses any harm that
          the plan did not have.
        - The role ``front_end`` gives the OneKS server flavours with a policy, and
          refuses a cluster there before any VM exists.
        - The router keeps serving while nodes come and go, and tries another node
          if one refuses. A node's ingress finishes its requests before the VM stops.
      minor_changes:
        - A name is enough for a deployment whose variables are stored, and for a
          stock cluster. ``site`` remembers a survey's answers.
        - Nodes get the CSI driver's topology label, and a volume no longer blocks
          a replacement.
        - Reports are printed as plain text, and a failure only once. ``oneks_known_advice``
          silences advice that you accept.
        - The playbooks run on the inventory group ``oneks_clusters`` where it exists.
          ``destroy`` then needs ``--limit``.
        - Under ``direct``, ``site`` keeps ``ssh_keys`` up to date, and ``profile``
          can be ``cis``.
        - '``backup_store`` takes ``passphrase``, ``schedule`` and ``keep``. ``restore``
          works from the bucket alone, and takes ``oneks_snapshot``.'
        - '``evacuate`` moves other VMs too with ``oneks_include_others``, and ``oneks_refill``
          returns the VMs that left.'
        - '``fleet`` shows each cluster''s health and policy, takes ``oneks_fail_on``,
          and writes Prometheus metrics.'
        - '``update``, ``oneks_only`` and ``oneks_serial`` control a rollout. New
          nodes are Ready before those of a removed group are drained.'
        - examples/ is a repository with three clusters, a CI file and an AWX template
          for each playbook.
      release_summary: Shows every change in one plan and keeps a run to the approved
        one, keeps all clusters placed and well on a timer, and offers placement policies
        in Sunstone and the ``oneks`` command. It takes over what releases 1.0 and
        1.1 built, and replaces no VM. The first ``site`` writes ``ONEDRS_BLOCKED``
        on the VMs of a spread, and writes the VM templates of ``cluster_api`` once
        more.
      security_fixes:
        - An administrator's run builds from stored variables only with their owner's
          rights and quotas.
        - No mark that a user can write reaches another user's objects, or stops a
          run for other users.
        - The digests in new tags are salted.
    fragments:
      - 1.2.0.yml
    modules:
      - description: Extend the stock OneKS server with placement policies
        name: oneks_front_end
        namespace: ''
      - description: Keep every Kubernetes cluster placed and well
        name: oneks_maintain
        namespace: ''
      - description: Show what site, upgrade and rebalance would change
        name: oneks_plan
        namespace: ''
      - description: Print a module's report as plain text
        name: oneks_report
        namespace: ''
    release_date: '2026-12-31'
