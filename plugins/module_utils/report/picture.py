"""One self-contained HTML page of where a deployment's VMs are, or would be. It has no script."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

from ..cloud.hosts import Host
from ..errors import OneksError
from ..findings import Finding, Findings, variable_path
from ..placement.filters.candidates import CandidateHosts
from ..placement.resolve.context import Context
from ..spec.model import SEED
from ..wording import counted, cpus, listed, size
from .results import Result
from .style import STYLE, colour

_MOST_HOSTS_UNFOLDED = 24
_MOST_VMS_NAMED = 8


@dataclass(frozen=True)
class Picture:
    headline: str
    findings: Findings
    context: Context | None
    vms: Sequence[Result]
    candidate_hosts: Mapping[str, CandidateHosts]

    def write(self, path: str) -> str:
        target = Path(os.path.abspath(os.path.expanduser(path)))
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(self.html(), encoding="utf-8", errors="replace")
        except OSError as error:
            raise OneksError(f"The picture {target} cannot be written: {error.strerror}.") from None
        return str(target)

    def html(self) -> str:
        notes = [
            *(_finding("error", error) for error in self.findings.errors),
            *(_finding("advice", advice) for advice in self.findings.advice),
            *(_tag("li", escape(f"Not checked: {reason}"), "advice") for _check, reason in self.findings.not_checked),
        ]
        body = _tag("h1", escape(self.headline), "bad" if self.findings.errors else "good") + _tag("ul", "".join(notes))
        body += _Map(self, self.context).html() if self.context else ""
        return (
            '<!doctype html><html lang="en"><head><meta charset="utf-8">'
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
            f'<meta name="viewport" content="width=device-width"><title>{escape(self.headline)}</title>'
            f"<style>{STYLE}</style></head><body>{body}</body></html>\n"
        )


class _Map:
    def __init__(self, picture: Picture, context: Context) -> None:
        self._picture, self._context = picture, context
        groups = [group for group in context.deployment.groups if group.count]
        self._groups = {group.name: group for group in groups}
        self._colours = {
            name: colour(n) for n, name in enumerate({**self._groups, **{vm["group"]: 0 for vm in picture.vms}})
        }
        self._attribute = next(filter(None, (group.scheduling.domain_attribute for group in groups)), None)
        self._held: dict[int | None, list[Result]] = defaultdict(list)
        for vm in picture.vms:
            self._held[vm["host_id"]].append(vm)

    def html(self) -> str:
        snapshot, counts = self._context.snapshot, Counter(vm["group"] for vm in self._picture.vms)
        legend = [self._chip(name, f"{name} ({counts[name]})" if counts else name) for name in self._colours]
        key = '<span class="key"><i class="before"></i>in use now <i class="after"></i>added by the plan</span>'
        cluster_ids = {site.cluster.id for group in self._groups.values() for site in self._context.sites(group)}
        cluster_ids |= {vm["cluster_id"] for vm in self._picture.vms if vm["cluster_id"] is not None}
        sections = [self._cluster(cluster_id) for cluster_id in sorted(cluster_ids)]
        if unseen := [vm for host_id, vms in self._held.items() if host_id not in snapshot.hosts for vm in vms]:
            sections.append(
                _tag("section", _tag("h2", "On hosts that are hidden or not chosen yet") + self._chips(unseen))
            )
        return _tag("p", "".join(legend) + key, "legend") + "".join(sections)

    def _cluster(self, cluster_id: int) -> str:
        hosts = [host for host in self._context.snapshot.hosts.values() if host.cluster_id == cluster_id]
        # In a large cluster, the hosts that hold none of the VMs are folded away.
        idle = [host for host in hosts if host.id not in self._held] if len(hosts) > _MOST_HOSTS_UNFOLDED else []
        title = f"Cluster {self._context.snapshot.cluster(cluster_id)}"
        body = _tag("h2", escape(title) + _tag("small", counted(len(hosts), "host") if hosts else ""))
        body += self._domains([host for host in hosts if not idle or host.id in self._held])
        folds: dict[str, list[Host]] = defaultdict(list)
        for host in idle:
            folds[listed(self._rejections(host, with_figures=False)) or "open to every group"].append(host)
        for why, members in sorted(folds.items(), key=lambda fold: -len(fold[1])):
            summary = _tag("summary", escape(f"{counted(len(members), 'other host')}: {why}"))
            body += _tag("details", summary + self._domains(members))
        return _tag("section", body, "cluster")

    def _domains(self, hosts: Sequence[Host]) -> str:
        if self._attribute is None:
            return _tag("div", "".join(map(self._host, hosts)), "hosts")
        by_domain = defaultdict(list)
        for host in hosts:
            by_domain[host.attribute(self._attribute)].append(host)
        boxes = []
        for domain, members in sorted(by_domain.items(), key=lambda item: not item[0]):
            title = _tag("h3", escape(f"{self._attribute} {domain}" if domain else f"No {self._attribute}"))
            boxes.append(_tag("div", title + _tag("div", "".join(map(self._host, members)), "hosts"), "domain"))
        return _tag("div", "".join(boxes), "domains")

    def _host(self, host: Host) -> str:
        vms = self._held.get(host.id, [])
        new = [self._groups[vm["group"]] for vm in vms if vm["state"] == "PLANNED" and vm["group"] != SEED]
        gauges = (
            ("CPU", cpus, host.total_cpu, host.free_cpu, sum(group.cpu for group in new)),
            ("Memory", size, host.total_memory, host.free_memory, sum(group.memory for group in new)),
        )
        body = _tag("h4", escape(host.name) + _tag("small", str(host.id)))
        for name, unit, total, free, added in gauges:
            widths = (100 * min(max(part, 0), total) / max(total, 1) for part in (total - free, added))
            filling = "".join(
                f'<i class="{k}" style="width:{w:.1f}%"></i>' for k, w in zip(("before", "after"), widths, strict=True)
            )
            figure = f"{unit(max(free, 0))} → {unit(free - added)} free" if added else f"{unit(max(free, 0))} free"
            body += _tag("div", _tag("span", name) + _tag("span", figure) + _tag("b", filling), "gauge")
        reasons = self._rejections(host, with_figures=True)
        body += self._chips(vms) + "".join(_tag("p", escape(reason), "reason") for reason in reasons)
        return _tag("div", body, "host rejected" if reasons and not vms else "host")

    def _rejections(self, host: Host, with_figures: bool) -> list[str]:
        if host.trouble:
            return [f"Host is {host.trouble}." if with_figures else host.trouble]
        groups = defaultdict(list)
        for name, candidate_hosts in self._picture.candidate_hosts.items():
            is_here = any(vm["group"] == name for vm in self._held.get(host.id, ()))
            if name in self._groups and not is_here and (reason := candidate_hosts.rejected.get(host.id)):
                groups[str(reason) if with_figures else reason.phrase].append(name)
        if not with_figures:
            return [f"{phrase} (for {listed(names)})" for phrase, names in groups.items()]
        return [f"{why} Not for {listed(names)}." for why, names in groups.items()]

    def _chips(self, vms: Sequence[Result]) -> str:
        if len(vms) > _MOST_VMS_NAMED:
            counts = Counter(vm["group"] for vm in vms)
            return _tag("div", "".join(self._chip(name, f"{count} of {name}") for name, count in counts.items()))
        return _tag("div", "".join(self._chip(vm["group"], vm["name"] + _state_note(vm)) for vm in vms))

    def _chip(self, group: str, text: str) -> str:
        return f'<span class="vm" style="background:{self._colours[group]}">{escape(text)}</span>'


def _state_note(vm: Result) -> str:
    return "" if vm["state"] in ("PLANNED", "RUNNING") else f" ({vm['state']})"


def _finding(kind: str, finding: Finding) -> str:
    parts = _tag("code", escape(variable_path(finding.path))), escape(finding.message), _tag("em", escape(finding.hint))
    return _tag("li", " ".join(parts), kind)


def _tag(name: str, html: str, classes: str = "") -> str:
    opening = f'{name} class="{classes}"' if classes else name
    return f"<{opening}>{html}</{name}>"
