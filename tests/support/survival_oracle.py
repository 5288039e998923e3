"""Small random clouds for `survive`, and an exhaustive judge that shares no code with the collection."""

import itertools
from dataclasses import dataclass

from .oracle import Puzzle, random_scheduling


@dataclass
class SurvivalPuzzle(Puzzle):
    kind: str

    def options(self):
        options = super().options()
        options["router"]["count"] = self.groups["router"]["count"] or 1
        return {**options, "deployment": {**options["deployment"], "survive": self.kind}}

    def rules(self, name):
        pair = {"policy": "spread", "spread_by": "host", "max_per_domain": 1}
        return {**super().rules(name), **(pair if name == "router" and self.groups[name]["count"] > 1 else {})}

    def failing(self, host_id):
        return self.hosts[host_id]["name"] if self.kind == "host" else self.hosts[host_id]["attributes"]["RACK"]

    def shortages(self, placement):
        """Each domain, with each thing that its loss leaves short."""
        for domain in sorted({self.failing(host) for hosts in placement.values() for host in hosts}):
            left = {name: [h for h in hosts if self.failing(h) != domain] for name, hosts in placement.items()}
            if 2 * len(left["control_plane"]) <= len(placement["control_plane"]):
                yield domain, "quorum"
            if placement["router"] and not left["router"]:
                yield domain, "router"
            others = [host for host in range(len(self.hosts)) if self.failing(host) != domain]
            if next(self.placements(left, others), None) is None:
                yield domain, "room"

    def placements(self, start, hosts):
        """Every way to add the VMs that `start` lacks."""
        name = next((name for name, group in self.groups.items() if len(start[name]) < group["count"]), None)
        if name is None:
            yield start
            return
        for more in itertools.combinations_with_replacement(hosts, self.groups[name]["count"] - len(start[name])):
            if self.allows(placement := {**start, name: [*start[name], *more]}):
                yield from self.placements(placement, hosts)

    def every_placement(self):
        return self.placements({name: [] for name in self.groups}, range(len(self.hosts)))

    def survives(self, placement):
        return next(self.shortages(placement), None) is None


def random_survival_puzzle(random):
    """Most are near the edge, with about one domain to spare."""
    racks = ["a", "b", "c", *random.choices("abcd", k=random.randint(0, 2))]
    racks[2] = "c" if random.random() < 0.9 else "b"
    hosts = [
        {
            "name": f"h{n}",
            "cpu": random.randint(4, 8),
            "memory": 65536,
            "pci": [],
            "attributes": {"RACK": rack},
        }
        for n, rack in enumerate(racks)
    ]
    counts = {"router": random.choice([0, 0, 0, 0, 1, 2, 2, 2]), "seed": 0, "control_plane": 3}
    counts |= {name: random.randint(1, 2) for name in "xy"[: random.randint(1, 2)]}
    groups = {}
    for name, count in counts.items():
        is_worker, others = name in "xy", [other for other in counts if other not in (name, "seed")]
        has_rules = is_worker or (name == "control_plane" and random.random() < 0.3)
        groups[name] = {
            "count": count,
            "cpu": random.choice([1, 2, 3, 4] if is_worker else [1, 1, 2]),
            "memory": 1024,
            "gpus": 0,
            "scheduling": random_scheduling(random, others, len(hosts)) if has_rules else {},
        }
    return SurvivalPuzzle(hosts, groups, {}, random.choice(["host", "RACK"]))
