"""Seeded histories of a cloud that keeps changing, with a rebalance after each event."""

from collections import Counter, deque
from contextlib import suppress
from random import Random

import pytest

from tests.support.clouds import NETWORKS, hosts_of, migrate, ours, set_host, stretched, workers
from tests.support.operator import Failed
from tests.support.oracle import Puzzle, random_scheduling

pytestmark = pytest.mark.slow


def placement_of(box, puzzle):
    return {name: tuple(sorted(hosts_of(box, name).elements())) for name in puzzle.groups}


def unevenness(puzzle, placement):
    balanced = (name for name in placement if puzzle.rules(name)["policy"] == "balance")
    return sum(n**2 for name in balanced for n in Counter(puzzle.domain(name, h) for h in placement[name]).values())


def is_allowed_move(puzzle, before, name, source, target):
    """A move needs room, and breaks no rule of its own. It may leave others broken."""
    hosts = list(before[name])
    hosts.remove(source)
    rules, others = puzzle.rules(name), {**before, name: hosts}
    neighbours = sum(puzzle.domain(name, host) == puzzle.domain(name, target) for host in hosts)
    avoided = [
        other for other in others if other in rules.get("avoid", []) or name in puzzle.rules(other).get("avoid", [])
    ]
    there = {
        group: [host for host in held if host == target] for group, held in {**others, name: [*hosts, target]}.items()
    }
    is_crowded = rules["policy"] == "spread" and neighbours >= rules.get("max_per_domain", 1)
    return (
        puzzle.suits(name, target)
        and not is_crowded
        and not any(target in others[o] for o in avoided)
        and puzzle.has_room(there)
    )


def fewest_moves(puzzle, start):
    """To the most even placement that keeps every hard rule, by trying all. None if no such one can be reached."""
    queue, seen, best = deque([(start, 0)]), {tuple(start.values())}, None
    while queue:
        placement, moves = queue.popleft()
        if puzzle.allows(placement):
            best = min(filter(None, [best, (unevenness(puzzle, placement), moves)]))
        for name, hosts in placement.items():
            for source in set(hosts):
                for target in set(range(len(puzzle.hosts))) - {source}:
                    rest = list(hosts)
                    rest.remove(source)
                    after = {**placement, name: tuple(sorted([*rest, target]))}
                    if tuple(after.values()) not in seen and is_allowed_move(puzzle, placement, name, source, target):
                        seen.add(tuple(after.values()))
                        queue.append((after, moves + 1))
    return best and best[1]


def tight_puzzle(random):
    hosts = [
        {"cpu": random.choice([4, 5, 6]), "memory": 65536, "pci": [], "attributes": {"RACK": rack}} for rack in "aabc"
    ]
    counts = {"router": 0, "seed": 0, "control_plane": 1, "x": 3, "y": 2}
    groups = {
        name: {
            "count": count,
            "cpu": random.choice([1, 2] if name == "x" else [2, 3]),
            "memory": 1024,
            "gpus": 0,
            "scheduling": {},
        }
        for name, count in counts.items()
    }
    return Puzzle(hosts, groups, {})


@pytest.mark.parametrize("seed", range(6))
def test_on_a_small_cloud_the_moves_are_as_few_as_an_exhaustive_search_finds(serve_directly, seed):
    random = Random(seed)
    puzzle = tight_puzzle(random)
    box, operator = serve_directly(puzzle.cloud())
    operator.vm(**puzzle.options())
    moved = 0
    for event in range(12):
        host_id, name = random.randrange(4), random.choice("xy")
        match random.choice(["host", "migration", "policy", "policy"]):
            case "host":
                host_id = next((n for n, host in enumerate(puzzle.hosts) if "state" in host), host_id)
                is_enabled = puzzle.hosts[host_id].pop("state", None)
                puzzle.hosts[host_id] |= {} if is_enabled else {"state": "disabled"}
                set_host(box, host_id, "enabled" if is_enabled else "disabled")
            case "migration":
                vm = random.choice(ours(box))
                if (
                    vm.host_id != host_id
                    and sum(v.cpu for v in ours(box) if v.host_id == host_id) + vm.cpu <= puzzle.hosts[host_id]["cpu"]
                ):
                    migrate(box, vm, host_id)
            case "policy":
                puzzle.groups[name]["scheduling"] = random_scheduling(
                    random, ["control_plane", "xy".replace(name, "")], 4
                )
        fewest = fewest_moves(puzzle, placement_of(box, puzzle))
        moves = operator.rebalance(**puzzle.options())["moves"]
        moved += len(moves)
        assert puzzle.has_room(placement_of(box, puzzle))
        if fewest is not None:
            assert puzzle.allows(placement_of(box, puzzle)), event
            assert len(moves) == fewest, event
        assert not operator.rebalance(**puzzle.options())["changed"], event
    assert moved


@pytest.mark.parametrize("seed", range(3))
def test_across_clusters_every_rule_holds_wherever_it_can(serve_directly, seed):
    random = Random(seed)
    box, operator = serve_directly(
        stretched(), allow_replace=True, seed={"enabled": False}, deployment={"cluster": 100, "networks": NETWORKS}
    )
    group, down = workers(3, policy="spread", clusters=[100, 101]), set()
    operator.options["workers"] = [group]
    operator.vm()
    (server,) = ours(box, "control_plane")
    for event in range(10):
        host_id = random.choice([number for number in range(6) if number != server.host_id])
        match random.choice(["disable", "fail", "lose west", "recover", "recover", "count", "policy"]):
            case "disable" if host_id not in down:
                set_host(box, host_id, "disabled")
                down.add(host_id)
            case "fail" | "lose west" as loss:
                for lost in {host_id} if loss == "fail" else {4, 5}:
                    set_host(box, lost, "enabled")
                    box.fail_host(lost)
                    down.add(lost)
            case "recover":
                while down:
                    set_host(box, back := down.pop(), "enabled")
                    box.recover_host(back)
            case "count":
                group["count"] = random.randint(1, 4)
            case "policy":
                group["scheduling"]["policy"] = random.choice(["spread", "balance"])
        with suppress(Failed):  # The new count may not fit.
            operator.vm()
        operator.rebalance()
        held = hosts_of(box, "general")
        is_spread = group["scheduling"]["policy"] == "spread"
        if not is_spread or held.total() <= 6 - len(down):
            assert not down & hosts_of(box, None).keys(), event
            assert not is_spread or max(held.values()) == 1, event
        if not down:
            assert abs(held[4] + held[5] - held.total() / 2) <= 0.5, event
        assert not operator.rebalance()["changed"], event
