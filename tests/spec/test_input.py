"""Input as people type it, and input that is wrong."""

import subprocess
import sys
from dataclasses import replace

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from plugins.module_utils.placement.planner import input_findings
from plugins.module_utils.spec.parse import parse
from plugins.module_utils.spec.schema import SCHEMA
from tests.support.operator import ROOT

BASE = "deployment: {cluster: {id: 0}, networks: {public: {id: 0}, private: {name: a b}}}\n"


def parsed(text):
    return parse({**yaml.safe_load(BASE), **yaml.safe_load(text)})


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("deployment: {cluster: '0', networks: {public: 0, private: a b}, datastores: null}", BASE),
        ("deployment: {cluster: {id: '0'}, networks: {public: {id: 0.0}, private: ' a b '}}", BASE),
        ("""deployment: '{"cluster": 0, "networks": {"public": 0, "private": "a b"}}'""", BASE),
        ("{workers: null, name: '', seed: {cpu: null}}", BASE),
        ("workers: [{name: a, count: ' 3', flavor: Medium}]", "workers: [{name: a, count: 3, flavour: medium}]"),
        ("workers: {name: a}", "workers: [{name: a}]"),
        ("seed: {memory: 8G, disk_size: 1.5 GiB, cpu: '0.5'}", "seed: {memory: 8192, disk_size: 1536, cpu: 0.5}"),
        ("seed: {enabled: 'No'}", "seed: {enabled: false}"),
        ("{policy: Least-Loaded, provisioner: Cluster API}", "{policy: least_loaded, provisioner: cluster_api}"),
        ("kubernetes_version: 1.33.7", "kubernetes_version: v1.33.7"),
        ("control_plane: {pci: [{vendor: '0x10DE'}]}", "control_plane: {pci: [{vendor: 10de}]}"),
        ("seed: {scheduling: {avoid: Control-Plane}}", "seed: {scheduling: {avoid: [control_plane]}}"),
        ("{worker_count: '3', worker_flavour: LARGE}", "workers: [{name: general, count: 3, flavour: large}]"),
    ],
)
def test_a_spelling_gives_the_clean_inputs_result(typed, clean):
    results = [parsed(text) for text in (typed, clean)]
    assert not results[0].findings.errors
    assert replace(results[0].deployment, variables={}) == replace(results[1].deployment, variables={})


@pytest.mark.parametrize(
    ("typed", "path", "said"),
    [
        ("deployment: null", "deployment", "is required"),
        ("deployment: {cluster: 0}", "deployment.networks", "is missing"),
        ("deployment: {clutser: 0, networks: {public: 0, private: 1}}", "deployment.clutser", "Did you mean cluster?"),
        ("cluster: {id: 1, name: a}", "oneks_cluster", "exactly one"),
        ("policy: sprad", "oneks_policy", "Did you mean spread?"),
        ("name: Shop", "oneks_name", "lower-case"),
        ("workers: [{name: a, count: -1}]", "oneks_workers[0].count", "at least 0"),
        ("workers: [{name: a, count: 2.5}]", "oneks_workers[0].count", "a whole number"),
        ("workers: [{name: a, count: 50001}]", "oneks_workers[0].count", "at most 50,000"),
        ("workers: [{name: a, count: 30000}, {name: b, count: 30000}]", "oneks_workers", "the limit is 50,000"),
        ("workers: [{name: a_b}, {name: a-b}]", "oneks_workers[1].name", "is taken"),
        ("workers: [{name: seed}]", "oneks_workers[0].name", "is taken"),
        ("workers: [{name: a, pci: [{class: 0302}]}]", "oneks_workers[0].pci[0].class", 'such as "0302"'),
        (
            "workers: [{name: a, scheduling: {avoid: [contrl_plane]}}]",
            "oneks_workers[0].scheduling.avoid[0]",
            "Did you mean",
        ),
        ("seed: {scheduling: {hosts: {include: ['a]]>']}}}", "oneks_seed.scheduling.hosts.include[0]", "text without"),
        ("seed: {memory: lots}", "oneks_seed.memory", "such as 8G"),
        ("seed: {cpu: .nan}", "oneks_seed.cpu", "a number"),
        ("seed: {context: {A: $(id)}}", "oneks_seed.context.A", "cannot hold $"),
        ("seed: {scheduling: {attributes: {SSD: yes}}}", "oneks_seed.scheduling.attributes.SSD", "in quotes"),
        ("seed: {scheduling: {requirements: 'ID = 1) | (ID = 2'}}", "oneks_seed.scheduling.requirements", "column 7"),
        (f"seed: {{scheduling: {{rank: '{'(' * 99}1{')' * 99}'}}}}", "oneks_seed.scheduling.rank", "64"),
        (f"seed: {{scheduling: {{rank: '{'1+' * 5000}1'}}}}", "oneks_seed.scheduling.rank", "8,192 characters"),
        ("kubernetes: {rke2_config: {token: x}}", "oneks_kubernetes.rke2_config.token", "set by the provisioner"),
        ("control_plane: {taints: [gpu]}", "oneks_control_plane.taints[0]", "gpu=true:NoSchedule"),
        ("router: {public_address: 300.0.0.1}", "oneks_router.public_address", "not an IPv4 address"),
    ],
    ids=lambda value: value[:40],
)
def test_a_fault_is_named_once_with_its_path(typed, path, said):
    (error,) = [error.as_result() for error in input_findings(parsed(typed)).errors]
    assert error["path"] == path
    assert said in f"{error['message']} {error['hint']}"


def keys_of(schema):
    nested = [*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])]
    return {*schema.get("properties", {}), *(key for item in nested for key in keys_of(item))}


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-2, 200)
    | st.floats()
    | st.text(max_size=4)
    | st.sampled_from(["spread", "auto", "a"])
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(sorted(keys_of(SCHEMA))), inner, max_size=3)
    ),
    max_leaves=8,
)


@pytest.mark.slow
@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from(sorted(SCHEMA["properties"])), VALUES, max_size=3))
def test_any_input_gives_a_deployment_or_an_error(options):
    result = parse({**yaml.safe_load(BASE), **options})
    assert result.deployment or input_findings(result).errors


@pytest.mark.slow
def test_input_far_past_the_limits_is_refused_under_a_cap_on_memory_and_time():
    program = f"""
import resource
resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from plugins.module_utils.placement.planner import input_findings
from plugins.module_utils.spec.parse import parse
for options in (
    {{"workers": [{{"name": "a"}}] * 10**6}},
    {{"workers": [{{"name": "a", "count": 10**12}}]}},
    {{"seed": {{"scheduling": {{"requirements": "(" * 10**7}}}}}},
    {{"seed": {{"scheduling": {{"requirements": "!(" * 4000}}}}}},
    {{"seed": {{"scheduling": {{"hosts": {{"include": list(range(10**6))}}}}}}}},
):
    (error,) = input_findings(parse({{**{yaml.safe_load(BASE)}, **options}})).errors
    print(error.message)
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True)
    limits = ["is 100", "at most 50,000", "is 65,536", "64", "is 5,000"]
    assert all(limit in line for limit, line in zip(limits, done.stdout.splitlines(), strict=True))
