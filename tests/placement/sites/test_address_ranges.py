"""Networks that are not one IPv4 subnet."""

import pytest

from tests.support.clouds import NETWORKS, cloud, workers
from tests.support.sites import NO_ROUTER, NO_SEED, NODES_ONLY, builds, failure_if_forced, refusal, values, vms

ETHER = {"TYPE": "ETHER", "SIZE": 50}
IPV6 = {"TYPE": "IP6", "SIZE": 50, "GLOBAL_PREFIX": "2001:db8::"}


def subnet(number, size, first=10, **more):
    return {"TYPE": "IP4", "IP": f"10.{number}.0.{first}", "SIZE": size, "NETWORK_MASK": "255.255.255.0", **more}


def private(*ranges, **keys):
    return cloud(networks={1: {"size": 0, "ranges": list(ranges), **keys}})


def public(*ranges):
    return cloud(networks={0: {"size": 0, "ranges": list(ranges)}})


def subnets(listed, path="TEMPLATE/NIC/IP"):
    return {address.rpartition(".")[0] for address in values(listed, path)}


def test_a_subnet_that_the_router_is_not_in_does_not_count(serve_directly):
    spec = private(subnet(1, 5, VLAN_ID=11, GATEWAY="10.1.0.1"), subnet(2, 100, VLAN_ID=12, GATEWAY="10.2.0.1"))
    box, operator = serve_directly(spec, workers=[workers(4)])
    said = refusal(operator, "network")
    assert "has 5 free addresses, and 7 are needed" in said
    assert "Range 1 (10.2.0.10 to 10.2.0.109) is in another VLAN or bridge than range 0" in said
    assert "`onevnet reserve 1 -a 1 -n NAME -s 8`" in said

    reservation = box.call("vn.reserve", 1, "NAME=mine SIZE=8 AR_ID=1")
    operator.options["deployment"] = {"cluster": 100, "networks": {**NETWORKS, "private": reservation}}
    builds(operator)
    assert subnets(vms(box)) == subnets(vms(box), "TEMPLATE/CONTEXT/ETH0_GATEWAY") == {"10.2.0"}


@pytest.mark.parametrize("between", [subnet(2, 50), subnet(1, 50, first=100, VLAN_ID=7), ETHER, IPV6])
def test_nodes_step_over_a_range_that_would_cut_them_off(serve_directly, between):
    box, operator = serve_directly(private(subnet(1, 3), between, subnet(1, 9, first=50)), workers=[workers(4)])
    builds(operator)
    addresses = values(vms(box), "TEMPLATE/NIC/IP")
    assert len(addresses) == 5
    assert subnets(vms(box)) == {"10.1.0"}
    assert max(int(address.rpartition(".")[2]) for address in addresses) < 100


def test_new_nodes_stay_with_the_router_when_an_earlier_range_frees_up(serve_directly):
    box, operator = serve_directly(private(subnet(1, 1), subnet(2, 20), held=1), **NO_SEED)
    builds(operator)
    box.call("vn.release", 1, "LEASES=[IP=10.1.0.10]")
    operator.options["workers"] = [workers(2)]
    builds(operator)
    assert subnets(vms(box)) == {"10.2.0"}


def test_with_no_router_the_roomiest_subnet_takes_all(serve_directly):
    box, operator = serve_directly(private(subnet(1, 2), subnet(2, 20)), workers=[workers(3)], **NO_ROUTER)
    builds(operator)
    assert subnets(vms(box)) == {"10.2.0"}


def test_subnets_with_gateways_of_their_own_all_count_where_there_is_no_router(serve_directly):
    spec = private(subnet(1, 2, GATEWAY="10.1.0.1"), subnet(2, 2, GATEWAY="10.2.0.1"))
    box, operator = serve_directly(spec, workers=[workers(3)], **NODES_ONLY)
    builds(operator)
    assert subnets(vms(box)) == {"10.1.0", "10.2.0"}


def test_addresses_past_the_end_of_the_subnet_do_not_count(serve_directly):
    _box, operator = serve_directly(private(subnet(1, 20, first=252)), workers=[workers(1)], **NO_SEED)
    said = refusal(operator, "network")
    assert "has 3 free addresses, and 4 are needed" in said
    assert "runs past the end of its subnet 10.1.0.0/24" in said


@pytest.mark.parametrize(("only", "cause"), [(ETHER, "has no IP addresses"), (IPV6, "has no IPv4 addresses")])
def test_a_router_needs_ipv4(serve_directly, only, cause):
    said = refusal(serve_directly(private(only))[1], "network")
    assert "east-private (1) has no address range for the router and the nodes" in said
    assert cause in said


def test_kubernetes_needs_an_address_and_bare_vms_do_not(serve_directly):
    _box, operator = serve_directly(private(ETHER), provisioner="direct", **NODES_ONLY)
    assert "has no IP addresses" in refusal(operator, "network")
    operator.options["provisioner"] = "none"
    builds(operator)


def test_a_routers_vm_cannot_step_over_a_range(serve_directly):
    said = refusal(serve_directly(private(ETHER, subnet(1, 20)))[1], "network")
    assert "The router's VMs cannot ask for an address" in said
    assert "onevnet reserve 1 -a 1" in said


def test_cluster_api_cannot_step_over_a_range(serve_directly):
    spec = private(subnet(1, 3), subnet(2, 50), subnet(1, 9, first=50))
    said = refusal(serve_directly(spec, provisioner="cluster_api", workers=[workers(2)])[1], "network")
    assert "Cluster API's VMs cannot ask for an address" in said


def test_a_shared_range_leases_nothing(serve_directly):
    _box, operator = serve_directly(private(subnet(1, 2), subnet(1, 20, first=100, SHARED="YES")), **NO_SEED)
    said = refusal(operator, "network")
    assert "Network east-private (1) has 2 free addresses, and 3 are needed" in said
    assert "is SHARED" in said
    assert "Cannot get IP/MAC lease" in failure_if_forced(operator)


def test_the_router_asks_for_a_public_address_behind_a_range_with_none(serve_directly):
    box, operator = serve_directly(public(ETHER, subnet(9, 5)))
    builds(operator)
    assert subnets(vms(box, "router"), "TEMPLATE/NIC/VROUTER_IP") == {"10.9.0"}


def test_a_routers_vm_takes_an_address_to_get_on_its_ranges_vlan(serve_directly):
    box, operator = serve_directly(public(subnet(9, 5, VLAN_ID=9)), **NO_SEED)
    builds(operator)
    assert values(vms(box, "router"), "TEMPLATE/NIC/VLAN_ID") == {"9"}


def test_an_address_that_another_user_holds_is_taken(serve_directly):
    box, operator = serve_directly(cloud(), "tenant", router={"public_address": "192.0.2.20"}, **NO_SEED)
    box.call("vm.allocate", "CPU=1 MEMORY=128 NIC=[NETWORK_ID=0,IP=192.0.2.20]", True)
    assert "192.0.2.20 of network public (0) is taken" in refusal(operator, "network")
    assert "Cannot get IP/MAC lease" in failure_if_forced(operator)
