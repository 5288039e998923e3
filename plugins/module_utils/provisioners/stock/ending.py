"""The two ways to be done with a stock cluster: have the server delete it, or take our rules off and leave it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from ...cloud.stock.documents import StockCluster
from ...errors import OneksError
from ...findings import refuse
from ...lifecycle.changes import Change, Step
from ...lifecycle.destroy import deletion_steps
from ...lifecycle.gate import changes_of, check, confirm
from ...lifecycle.record import refuse_if_protected
from ...lifecycle.run import Run, Work
from ...membership.stock_objects import StockObjects
from ...placement.existing.removals import Cause, Removal
from ...spec.model import LOAD_BALANCER, SEED, Identity
from .nodes import Nodes
from .request import Requests
from .rules import release_steps
from .watching import find_faults, look_again, refuse_a_failure, send


def destroy(run: Run, identity: Identity) -> StockObjects:
    def steps(owned: StockObjects) -> Iterator[Step]:
        if owned.cluster:
            requests = Requests(run, may_order=True)
            requests.server_for(f"delete {owned.name}", owned)
            removals = [Removal(vm, Cause.DESTROYED) for vm in owned.vms if vm.group not in (SEED, LOAD_BALANCER)]
            check(run, removals)
            changes = [*changes_of(removals), Change("remove", "cluster", owned.name, "through the OneKS server")]
            yield Step(changes, partial(_delete, run, requests, owned, removals), outdates_plan=True)
        yield from deletion_steps(run, owned)

    return _reconcile(run, identity, steps)


def release(run: Run, identity: Identity, endpoint: str) -> tuple[StockObjects, bool]:
    """Also returns whether the Nodes could be reached."""
    nodes = Nodes(run)

    def steps(owned: StockObjects) -> Iterator[Step]:
        refuse(find_faults(owned))
        if not (owned.cluster or owned.record or run.changes):
            raise OneksError(f"User {owned.snapshot.caller.name} can see no OneKS cluster called {owned.name}.")
        yield from release_steps(run.client, owned)
        yield from nodes.release_steps(owned, endpoint)
        yield from deletion_steps(run, owned)

    released = _reconcile(run, identity, steps)
    return released, nodes.api(released, endpoint) is not None


def _reconcile(run: Run, identity: Identity, list_steps: Callable[[StockObjects], Iterator[Step]]) -> StockObjects:
    first = StockObjects.find(identity, run.peek())  # Once it is gone, its name may lead to another cluster.

    def look() -> Work[StockObjects]:
        owned = first.at(run.look())
        if steps := list(list_steps(owned)):
            refuse_if_protected(owned, identity)
        return Work(owned, steps, owned)

    return run.reconcile(look)


def _delete(run: Run, requests: Requests, owned: StockObjects, removals: list[Removal]) -> None:
    server, cluster = requests.server_for(f"delete {owned.name}", owned), owned.cluster
    confirm(run, removals)
    if cluster and cluster.state != "DEPROVISIONING":
        send(run, owned, partial(server.delete, cluster.id), lambda now: _has_moved_on(now, cluster))

    def outstanding() -> list[str]:
        now = look_again(run, owned)
        if now.cluster and any(item.state == "DEPROVISIONING_FAILURE" for item in now.cluster.documents):
            refuse_a_failure(now, server)
        living = now.snapshot.vms_by_id(item.vm.id for item in removals).values()
        waiting = [f"{vm} is in state {vm.state}" for vm in living if vm.state != "DONE"]
        return [*waiting, f"the cluster is {now.cluster.state}"] if now.cluster else waiting

    run.waiter.until(outstanding)


def _has_moved_on(now: StockObjects, before: StockCluster) -> bool:
    """A second attempt can fail as fast as the first, so the state alone does not tell."""
    return now.cluster is None or (
        now.cluster.state.startswith("DEPROVISIONING") and now.cluster.events > before.events
    )
