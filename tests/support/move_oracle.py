"""Small random clouds whose VMs break rules, and an exhaustive search that shares no code with the collection."""

from collections import Counter
from dataclasses import dataclass


@dataclass
class Tangle:
    """A state is each VM's host."""

    hosts: list  # CPUs.
    racks: list
    groups: dict  # By name: cpu, policy, by_rack, most, and the hosts that it may use.
    apart: list
    vms: list  # Each one's group.
    start: tuple

    def domain(self, name, host):
        return self.racks[host] if self.groups[name]["by_rack"] else host

    def free(self, state, host):
        used = (self.groups[name]["cpu"] for name, at in zip(self.vms, state, strict=True) if at == host)
        return self.hosts[host] - sum(used)

    def broken(self, state):
        hosts = {name: [] for name in self.groups}
        for name, host in zip(self.vms, state, strict=True):
            hosts[name].append(host)
        found = {("avoid", a, b) for a, b in self.apart if set(hosts[a]) & set(hosts[b])}
        for name, group in self.groups.items():
            crowd = max(Counter(self.domain(name, host) for host in hosts[name]).values(), default=0)
            if group["policy"] == "spread" and crowd > group["most"]:
                found.add(("spread", name))
            if group["policy"] == "together" and len(set(hosts[name])) > 1:
                found.add(("together", name))
            if not set(hosts[name]) <= set(group["hosts"]):
                found.add(("hosts", name))
        return found

    def after(self, state, vm, host):
        """None if there is no room, or a rule that holds would break. A set on one host has to part to move."""
        group, moved = self.groups[self.vms[vm]], (*state[:vm], host, *state[vm + 1 :])
        if host == state[vm] or host not in group["hosts"] or self.free(state, host) < group["cpu"]:
            return None
        return moved if all(rule[0] == "together" for rule in self.broken(moved) - self.broken(state)) else None

    def can_be_repaired(self):
        seen, waiting = set(), [self.start]
        while waiting:
            state = waiting.pop()
            if (key := tuple(sorted(zip(self.vms, state, strict=True)))) in seen:
                continue
            if not self.broken(state):
                return True
            seen.add(key)
            moves = ((vm, host) for vm in range(len(state)) for host in range(len(self.hosts)))
            waiting += filter(None, (self.after(state, *move) for move in moves))
        return False


def random_tangle(random):
    count, names = random.randint(3, 4), "xyz"[: random.randint(2, 3)]
    groups = {
        name: {
            "cpu": random.randint(1, 3),
            "policy": random.choice(["any", "balance", "balance", "spread", "together"]),
            "by_rack": random.random() < 0.25,
            "most": random.randint(1, 2),
            "hosts": [host for host in range(count) if random.random() < 0.85],
        }
        for name in names
    }
    vms = [name for name in names for _vm in range(random.randint(1, 3))]
    apart = [(a, b) for a in names for b in names if a < b and random.random() < 0.5]
    start = tuple(random.randrange(count) for _vm in vms)
    tangle = Tangle([0] * count, [random.choice("abc") for _host in range(count)], groups, apart, vms, start)
    tangle.hosts = [random.choice([0, 1, 2, 3, 4]) - tangle.free(start, host) for host in range(count)]
    return tangle
