"""Small random clouds, and an exhaustive judge of them that shares no code with the collection."""

import itertools
from collections import Counter
from dataclasses import dataclass

from .clouds import NETWORKS, cloud

GPU = "10de:1eb8:0302"


@dataclass
class Puzzle:
    hosts: list  # As the sandbox takes them.
    groups: dict  # By name: count, cpu, memory, gpus and the scheduling keys of its own.
    inherited: dict

    def cloud(self):
        return cloud(self.hosts)

    def options(self):
        def entry(group):
            pci = {"pci": [{"vendor": "10de", "count": group["gpus"]}]} if group["gpus"] else {}
            return {"cpu": group["cpu"], "memory": group["memory"], "scheduling": group["scheduling"], **pci}

        entries = {name: {**entry(group), "count": group["count"]} for name, group in self.groups.items()}
        fixed = {name: entries.pop(name) for name in ("router", "seed", "control_plane")}
        for name in ("router", "seed"):
            fixed[name]["enabled"] = bool(fixed[name].pop("count"))
        deployment = {"cluster": 100, "networks": NETWORKS, "scheduling": self.inherited}
        return {
            "deployment": deployment,
            **fixed,
            "workers": [{"name": name, **item} for name, item in entries.items()],
        }

    def rules(self, name):
        return {
            "policy": "balance" if name == "control_plane" else "any",
            **self.inherited,
            **self.groups[name]["scheduling"],
        }

    def domain(self, name, host_id):
        by_rack = self.rules(name).get("spread_by") == "RACK" and self.rules(name)["policy"] in ("spread", "balance")
        return self.hosts[host_id].get("attributes", {}).get("RACK") if by_rack else host_id

    def suits(self, name, host_id):
        is_excluded = host_id in self.rules(name).get("hosts", {}).get("exclude", [])
        return "state" not in self.hosts[host_id] and not is_excluded and self.domain(name, host_id) is not None

    def has_room(self, placement):
        """`placement` gives each group's host ids. The seed is gone before the workers come."""
        for stage in (("router", "seed", "control_plane"), self.groups.keys() - {"seed"}):
            for key, amount in (("cpu", "cpu"), ("memory", "memory"), ("pci", "gpus")):
                used = Counter()
                for name in placement.keys() & stage:
                    for host_id in placement[name]:
                        used[host_id] += self.groups[name][amount]
                free = [len(host[key]) if key == "pci" else host[key] for host in self.hosts]
                if any(total > free[host_id] for host_id, total in used.items()):
                    return False
        return True

    def keeps_apart(self, placement):
        for name, hosts in placement.items():
            rules = self.rules(name)
            crowd = max(Counter(self.domain(name, host_id) for host_id in hosts).values(), default=0)
            if rules["policy"] == "spread" and crowd > rules.get("max_per_domain", 1):
                return False
            for other in placement.keys() & set(rules.get("avoid", [])) - {name}:
                coexist = "seed" not in (name, other) or {name, other} <= {"seed", "router", "control_plane"}
                if coexist and set(hosts) & set(placement[other]):
                    return False
        return True

    def keeps_together(self, placement):
        sets = {}
        for name, hosts in placement.items():
            if self.rules(name)["policy"] == "together":
                sets.setdefault(name if "policy" in self.groups[name]["scheduling"] else "", set()).update(hosts)
        return all(len(hosts) <= 1 for hosts in sets.values())

    def allows(self, placement):
        is_suited = all(self.suits(name, host_id) for name, hosts in placement.items() for host_id in hosts)
        return is_suited and self.keeps_apart(placement) and self.keeps_together(placement) and self.has_room(placement)

    def is_solvable(self, placement=None):
        placement = placement or {}
        name = next((name for name in self.groups if name not in placement), None)
        if name is None:
            return True
        choices = itertools.combinations_with_replacement(range(len(self.hosts)), self.groups[name]["count"])
        tried = ({**placement, name: hosts} for hosts in choices)
        return any(self.allows(item) and self.is_solvable(item) for item in tried)


def random_puzzle(random):
    hosts = []
    for _host in range(random.randint(2, 5)):
        host = {"cpu": random.choice([4, 5, 6, 7, 8, 12]), "memory": random.choice([6, 8, 10, 12, 16]) * 1024}
        host["pci"] = [GPU] * random.choice([0, 1, 2])
        host |= {"attributes": {"RACK": random.choice("abc")}} if random.random() < 0.9 else {}
        hosts.append(host | ({"state": "disabled"} if random.random() < 0.06 else {}))
    names = ["router", "seed", "control_plane", *"xyz"[: random.randint(1, 3)]]
    groups = {}
    for name in names:
        is_node = name not in ("router", "seed")
        groups[name] = {
            "count": random.randint(name == "control_plane", 3) if is_node else random.randint(0, 1),
            "cpu": random.choice([0.5, 1, 2, 3, 4] if is_node else [1, 2]),
            "memory": random.choice([1, 2, 3, 4, 6]) * 1024,
            "gpus": int(is_node and random.random() < 0.1),
            "scheduling": random_scheduling(random, [other for other in names if other != name], len(hosts)),
        }
    return Puzzle(hosts, groups, random_scheduling(random, [], len(hosts)) if random.random() < 0.4 else {})


def random_scheduling(random, others, hosts):
    chances = {
        "policy": (
            0.6,
            lambda: random.choice(["any", "together", "spread", "spread", "balance", "pack", "least_loaded"]),
        ),
        "spread_by": (0.2, lambda: "RACK"),
        "max_per_domain": (0.2, lambda: 2),
        "avoid": (0.12 * bool(others), lambda: [random.choice(others)]),
        "hosts": (0.1, lambda: {"exclude": [random.randrange(hosts)]}),
    }
    return {key: pick() for key, (chance, pick) in chances.items() if random.random() < chance}
