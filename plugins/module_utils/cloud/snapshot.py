"""The cloud at one moment. Each pool is read at most once, and only if something asks for it."""

from __future__ import annotations

import re
import time
import xml.etree.ElementTree as ET
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import TypeVar

from ..errors import AccessError, NoSuchObject, NotAuthorized, Unsendable
from .accounts import AclRule, Quota, User, read_quotas, read_vm_operations, with_quotas
from .client import Client
from .fields import Named, Owned, named_fields, number, owned_fields
from .hosts import Cluster, Host
from .lookups import read_vm, read_vms
from .networks import Network, Router
from .pools import STEADY_SECONDS, VM_POOL, Bookmarks, Catalog, Lister, objects_in, tagged_vms
from .settings import Settings
from .stock.documents import CLUSTER_TYPE, GROUP_TYPE, StockCluster, read_clusters
from .storage import Datastore, Image, MarketApp, Template
from .tags import DOCUMENT_TYPE
from .vms import SERVICE_TYPE, Service, Vm, VmGroup

Item = TypeVar("Item", bound=Named)

EVERYTHING = (-2, -1, -1)  # Whatever the user may see, from the first id to the last.
ANYONE = EVERYTHING[0]  # In place of a user's id.
_NOT_DONE = -1
_CALLER = -1
_STEADY = ("version", "settings", "zone", "groups", "acl", "clusters", "market_apps")
_HOSTS_FOR_ONE_CALL = 20  # So many more in the pool's reply cost as much as a call for one.
_HARMLESS = ("vm.", "vmgroup.", "vrouter.", "document.", "template.instantiate", "template.allocate")


class Snapshot:
    def __init__(self, client: Client, earlier: Snapshot | None = None, bookmarks: Bookmarks | None = None) -> None:
        """Reuses the images, templates and settings of `earlier`, unless they may have changed since."""
        self._client = client
        self.lister = Lister(client)
        self._bookmarks: Bookmarks = bookmarks or (earlier._bookmarks if earlier else Bookmarks())
        self._born = self._scanned = time.monotonic()
        self._writes = len(client.writes)
        self._vm_writes = len(client.written_vms)
        self.images: Catalog[Image] = Catalog(self.lister, "imagepool.info", Image.read, self._bookmarks)
        self.templates: Catalog[Template] = Catalog(self.lister, "templatepool.info", Template.read, self._bookmarks)
        if earlier and earlier._is_still_good():
            self.images, self.templates = earlier.images.later(), earlier.templates.later()
            self._born = earlier._born
            vars(self).update({name: pool for name, pool in vars(earlier).items() if name in _STEADY})
        self._monitoring = cache(partial(_read_monitoring, client))  # A host must not keep its snapshot alive.
        self._vms: dict[int, list[Vm]] = {}
        self._tagged: dict[int, list[Vm]] = {}
        self._users: dict[int, User] = {}
        self._groups: dict[int, ET.Element | None] = {}
        self._hidden: dict[tuple[str, int], bool] = {}
        self._whole_vms: dict[int, Vm] = {}
        self._leases: dict[int, frozenset[str]] = {}

    @property
    def is_recent(self) -> bool:
        """Whether its VMs and hosts were read whole only a moment ago."""
        return time.monotonic() - self._scanned < STEADY_SECONDS

    def after_own_writes(self) -> Snapshot:
        """The next snapshot. It reads again only the tagged VMs and hosts that this client may have changed."""
        later = Snapshot(self._client, self)
        before = {vm.id: vm for vms in self._tagged.values() for vm in vms}
        if not (before and self.is_recent):
            return later
        later._scanned = self._scanned
        written = set(self._client.written_vms[self._vm_writes :])
        stale = {vm.id for vm in before.values() if vm.id in written or vm.state != "RUNNING"}
        now = read_vms(self._client, sorted(stale))
        for uid in self._tagged:
            mark = self._bookmarks.get(_search_for_tagged(uid))
            first_id = max(*before, mark.last_id if mark else 0) + 1
            now |= {vm.id: vm for vm in self._read_tagged(uid, first_id)[0]}
        current = {vm_id: vm for vm_id, vm in before.items() if vm_id not in stale} | now
        living = [vm for _id, vm in sorted(current.items()) if vm.tag and vm.state != "DONE"]
        later._tagged = {uid: [vm for vm in living if uid in (vm.uid, ANYONE)] for uid in self._tagged}
        if "hosts" in vars(self):
            touched = {vm.host_id for vm in (*now.values(), *(before[vm_id] for vm_id in stale))}
            later.hosts = self.hosts | self.hosts_now([host_id for host_id in self.hosts if host_id in touched])
        return later

    def _is_still_good(self) -> bool:
        is_untouched = all(method.startswith(_HARMLESS) for method in self._client.writes[self._writes :])
        is_arriving = any(image.is_arriving for image in self.images.known)
        return is_untouched and not is_arriving and time.monotonic() - self._born < STEADY_SECONDS

    def _pool(self, method: str, read: Callable[[ET.Element], Item], *arguments: int) -> dict[int, Item]:
        """A pool that takes arguments is one in which users have objects."""
        if arguments:
            return _by_id(map(read, self.lister.objects(method, *arguments)))
        return _by_id(map(read, objects_in([self._client.text(method)], method)))

    @property
    def url(self) -> str:
        return self._client.connection.url

    @cached_property
    def version(self) -> tuple[int, ...]:
        reply = self._client.text("system.version")
        if not (match := re.match(r"(\d+)\.(\d+)(?:\.(\d+))?", reply)):
            raise AccessError(f"{self._client.connection.address} did not answer with a version of OpenNebula.")
        return int(match[1]), int(match[2]), int(match[3] or 0)

    @cached_property
    def settings(self) -> Settings:
        return Settings.read(self._client.read("system.config"))

    @cached_property
    def zone(self) -> Named:
        zones = self._pool("zonepool.info", _named)
        return zones.get(self.settings.zone_id, Named(self.settings.zone_id, ""))

    @cached_property
    def caller(self) -> User:
        return User.read(self._client.read("user.info", _CALLER), self._client.connection.password)

    @cached_property
    def users(self) -> dict[int, Named]:
        return _by_id(map(_named, self.lister.users()))

    @cached_property
    def accounts(self) -> dict[int, User]:
        """Every user that the caller can see. Two calls bring them, their quotas and those of their groups."""
        users = {user.id: user for user in map(User.read, self.lister.users())}
        users[self.caller.id] = self.caller
        groups = {number(group, "ID"): group for group in with_quotas(self._client.read("grouppool.info"))}
        for gid in {*groups, *(user.gid for user in users.values())} - {0}:
            self._groups.setdefault(gid, groups.get(gid))
        return users

    @cached_property
    def groups(self) -> dict[int, Named]:
        """An ordinary user sees only their own groups."""
        return self._pool("grouppool.info", _named)

    @cached_property
    def acl(self) -> list[AclRule]:
        """Only an administrator may read it."""
        return list(map(AclRule.read, self._client.read("acl.info")))

    def user(self, uid: int) -> User:
        if uid == self.caller.id:
            return self.caller
        if uid not in self._users:
            self._users[uid] = User.read(self._client.read("user.info", uid))
        return self._users[uid]

    def _group(self, gid: int) -> ET.Element | None:
        if gid not in self._groups:
            self._groups[gid] = None
            with suppress(NotAuthorized):
                self._groups[gid] = self._client.read("group.info", gid)
        return self._groups[gid]

    def group_quotas(self, gid: int) -> tuple[Quota, ...] | None:
        """None where the caller may not read the group."""
        if not gid:
            return ()
        return None if (group := self._group(gid)) is None else tuple(read_quotas(group))

    def group_vm_operations(self, gid: int) -> dict[str, str]:
        return {} if (group := self._group(gid)) is None else read_vm_operations(group, "TEMPLATE/")

    @cached_property
    def clusters(self) -> dict[int, Cluster]:
        return self._pool("clusterpool.info", Cluster.read)

    def cluster(self, cluster_id: int) -> Cluster:
        return self.clusters.get(cluster_id) or Cluster(cluster_id, "")

    @cached_property
    def hosts(self) -> dict[int, Host]:
        return self._pool("hostpool.info", self._host)

    def host_of(self, vm: Vm) -> Host | None:
        """None for a VM that is on no host, or on one that is hidden from the user."""
        return None if vm.host_id is None else self.hosts.get(vm.host_id)

    @cached_property
    def zombies(self) -> dict[int, list[Host]]:
        """The hosts that report a guest as a zombie, by the id of its VM."""
        found: dict[int, list[Host]] = {}
        for host in self.hosts.values():
            for vm_id in host.zombie_ids:
                found.setdefault(vm_id, []).append(host)
        return found

    def hosts_now(self, host_ids: Collection[int]) -> dict[int, Host]:
        """Reads these hosts again. One that is gone is left out."""
        if len(host_ids) <= 1 + len(vars(self).get("hosts", ())) // _HOSTS_FOR_ONE_CALL:
            with suppress(NoSuchObject, NotAuthorized):
                return {host_id: self._host(self._client.read("host.info", host_id)) for host_id in host_ids}
        return {host.id: host for host in self._pool("hostpool.info", self._host).values() if host.id in host_ids}

    def _host(self, element: ET.Element) -> Host:
        return Host.read(element, self.clusters, self._monitoring)

    @cached_property
    def datastores(self) -> dict[int, Datastore]:
        return self._pool("datastorepool.info", Datastore.read)

    def datastore_of(self, vm: Vm) -> Datastore | None:
        return None if vm.datastore_id is None else self.datastores.get(vm.datastore_id)

    @cached_property
    def networks(self) -> dict[int, Network]:
        return self._pool("vnpool.info", Network.read, *EVERYTHING)

    def leases(self, network_id: int) -> frozenset[str]:
        if network_id not in self._leases:
            self._leases[network_id] = Network.read(self._client.read("vn.info", network_id)).leased
        return self._leases[network_id]

    @cached_property
    def market_apps(self) -> dict[int, MarketApp]:
        return self._pool("marketapppool.info", MarketApp.read, *EVERYTHING)

    @cached_property
    def security_groups(self) -> dict[int, Owned]:
        return self._pool("secgrouppool.info", _owned, *EVERYTHING)

    @cached_property
    def vm_groups(self) -> dict[int, VmGroup]:
        return self._pool("vmgrouppool.info", VmGroup.read, *EVERYTHING)

    @cached_property
    def routers(self) -> dict[int, Router]:
        return self._pool("vrouterpool.info", Router.read, *EVERYTHING)

    @cached_property
    def documents(self) -> dict[int, Owned]:
        return self._pool("documentpool.info", _owned, *EVERYTHING, DOCUMENT_TYPE)

    @cached_property
    def stock_clusters(self) -> dict[int, StockCluster]:
        clusters = self.lister.objects("documentpool.info", *EVERYTHING, CLUSTER_TYPE)
        if not clusters:
            return {}
        return read_clusters(clusters, self.lister.objects("documentpool.info", *EVERYTHING, GROUP_TYPE))

    @cached_property
    def services(self) -> dict[int, Service]:
        return self._pool("documentpool.info", Service.read, *EVERYTHING, SERVICE_TYPE)

    @cached_property
    def every_vm(self) -> list[Vm]:
        """The VMs of every owner, in one call. Of one that cannot be sent there is only the id."""
        vms = self._pool(VM_POOL, Vm.read, *EVERYTHING, _NOT_DONE)
        unsendable = (item.id for item in sorted(self.lister.left_out) if item.noun == "VM")
        return [*vms.values(), *map(_unsendable_vm, unsendable)]

    def vms_of(self, uid: int) -> list[Vm]:
        """One user's VMs. The front end does the filtering, so other users' VMs cost nothing."""
        if uid not in self._vms:
            pool = self._pool(VM_POOL, Vm.read, uid, -1, -1, _NOT_DONE)
            self._vms[uid] = [vm for vm in pool.values() if vm.uid == uid]
        return self._vms[uid]

    def tagged_vms_of(self, uid: int) -> list[Vm]:
        """Those of a user's VMs that have our tag. The others are not even parsed."""
        if uid not in self._tagged:
            self._tagged[uid] = self._search_tagged(uid)
        return self._tagged[uid]

    def _search_tagged(self, uid: int) -> list[Vm]:
        search = _search_for_tagged(uid)
        if (mark := self._bookmarks.get(search)) is None:
            vms, pool = self._read_tagged(uid, -1)
            self._bookmarks.note(search, [vm.id for vm in vms], pool, self._scanned)
            return vms
        # A restored copy is a new VM, so it is among the newer. An older one may have been handed over by this client.
        newer, pool = self._read_tagged(uid, mark.last_id + 1)
        ids = sorted(vm_id for vm_id in {*mark.found, *self._client.written_vms} if vm_id <= mark.last_id)
        known = read_vms(self._client, ids).values()
        older = [vm for vm in known if vm.tag and uid in (vm.uid, ANYONE) and vm.state != "DONE"]
        vms = sorted({vm.id: vm for vm in (*older, *newer)}.values(), key=lambda vm: vm.id)
        self._bookmarks.advance(search, [vm.id for vm in vms], pool)
        return vms

    def _read_tagged(self, uid: int, first_id: int) -> tuple[list[Vm], list[int]]:
        """The user's tagged VMs from this id on, and the ids of all VMs that the pool listed."""
        parts = [tagged_vms(reply) for reply in self.lister.replies(VM_POOL, uid, first_id, -1, _NOT_DONE)]
        vms = [vm for tagged, _ids in parts for vm in tagged]
        pool = [vm_id for _tagged, listed in parts for vm_id in listed]
        return sorted((vm for vm in vms if uid in (vm.uid, ANYONE)), key=lambda vm: vm.id), pool

    def vms_named(self, prefix: str) -> list[Vm]:
        """Anyone's VMs, at the cost of listing them all."""
        listed = self._pool("vmpool.info", _named, *EVERYTHING, _NOT_DONE)
        return list(self.vms_by_id(vm.id for vm in listed.values() if vm.name.startswith(prefix)).values())

    def vms_by_id(self, vm_ids: Iterable[int]) -> dict[int, Vm]:
        """One that OpenNebula cannot send is left out, like one that the user may not read."""
        wanted = list(vm_ids)
        with suppress(Unsendable):
            return read_vms(self._client, wanted)
        half = len(wanted) // 2
        return self.vms_by_id(wanted[:half]) | self.vms_by_id(wanted[half:]) if half else {}

    def vm_with_history(self, vm_id: int) -> Vm:
        if vm_id not in self._whole_vms:
            self._whole_vms[vm_id] = read_vm(self._client, vm_id)
        return self._whole_vms[vm_id]

    def scheduled_actions(self, vm: Vm) -> list[dict[str, str]]:
        """A pool has only the ids of a VM's scheduled actions, so a VM that has any costs a call."""
        return self.vm_with_history(vm.id).vectors("SCHED_ACTION") if vm.has_scheduled_actions else []

    def is_hidden(self, kind: str, object_id: int) -> bool:
        """Whether an object that its pool left out exists all the same, closed to this user."""
        if (kind, object_id) not in self._hidden:
            try:
                self._client.text(f"{kind}.info", object_id)
            except NoSuchObject:
                self._hidden[kind, object_id] = False
            except (NotAuthorized, Unsendable):
                self._hidden[kind, object_id] = True
        return self._hidden.setdefault((kind, object_id), True)


def _read_monitoring(client: Client) -> dict[int, ET.Element]:
    return {number(element, "ID"): element for element in client.read("hostpool.monitoring", 0)}


def _search_for_tagged(uid: int) -> str:
    return f"{VM_POOL} of {uid}"


def _by_id(items: Iterable[Item]) -> dict[int, Item]:
    return {item.id: item for item in sorted(items, key=lambda item: item.id)}


def _unsendable_vm(vm_id: int) -> Vm:
    vm = Vm.read(ET.fromstring(f"<VM><ID>{vm_id}</ID><UID>-1</UID></VM>"))
    return replace(vm, name=f"unreadable VM {vm_id}", state="UNKNOWN")


def _named(element: ET.Element) -> Named:
    return Named(**named_fields(element))


def _owned(element: ET.Element) -> Owned:
    return Owned(**owned_fields(element))
