"""backup and restore."""

import base64
import json
import shutil

import pytest

from plugins.module_utils.operations.recovery import BACKUP, RESTORE
from tests.support.clouds import named, ours, terminate, workers, writes
from tests.support.operator import Failed, as_options
from tests.support.s3 import imitated_s3, seaweedfs

STORE = {
    "endpoint": "http://127.0.0.1:1",
    "bucket": "backups",
    "access_key": "me",
    "secret_key": "key-of-the-bucket",
}
PASSPHRASE = "a passphrase from the vault"
MAPS = "/api/v1/namespaces/default/configmaps"


class Cluster:
    def __init__(self, made, file):
        self.made, self.file, self.operator = made, file, made.operator
        self.operator.options["backup_file"] = str(file)
        made.kubernetes.api.create(MAPS, {"metadata": {"name": "precious"}})

    def store(self, **settings):
        self.made.setting(backup_store={**self.operator.options["kubernetes"].get("backup_store", {}), **settings})

    def without_the_file(self):
        self.store(passphrase=PASSPHRASE)
        del self.operator.options["backup_file"]

    @property
    def bucket(self):
        return self.made.guests.buckets / "backups"

    def back_up(self, **options):
        return self.operator.succeed(BACKUP, **options)

    def restore(self, **options):
        return self.operator.succeed(RESTORE, **options)

    def lose(self, *indexes):
        """These servers, and with them the quorum."""
        for index in indexes:
            terminate(self.made.box, named(self.made.box, f"shop-control-plane-{index}"))
        self.made.kubernetes.objects = lost = {}
        self.made.kubernetes.refuse = lambda *_: 500 if self.made.kubernetes.objects is lost else None
        self.made.guests.fail("curl", "readyz")

    def assert_whole(self):
        assert self.made.kubernetes.api.get(f"{MAPS}/precious")
        nodes = {name: self.made.labels(name)["oneks.cluster/vm-id"] for name in self.made.kubernetes.nodes()}
        assert nodes == {vm.name: str(vm.id) for vm in ours(self.made.box) if "router" not in vm.name}
        assert not self.operator.site()["changed"]


@pytest.fixture
def cluster(built_world, tmp_path, stack):
    def build(**options):
        shop = Cluster(built_world(**options), tmp_path / "safe/shop.json")
        if "kubernetes" not in options:
            shop.store(**{**STORE, "endpoint": stack.enter_context(imitated_s3(shop.made.guests))})
        return shop

    return build


@pytest.mark.slow
def test_a_deleted_control_plane_comes_back_with_its_objects_and_its_workers(cluster):
    shop = cluster(control_plane={"count": 3}, workers=[workers(1)])
    box, results = shop.made.box, [shop.back_up()]
    assert shop.file.stat().st_mode & 0o777 == 0o600
    assert results[0]["snapshot"].startswith("s3://backups/oneks.shop.")
    shop.operator.options["workers"] = [workers(2)]
    shop.operator.site()

    shop.lose(0, 1, 2)
    with pytest.raises(Failed, match=r"(?s)Every control-plane node of shop is lost.*oneks\.cluster\.restore"):
        shop.operator.site()
    count = len(writes(box))
    assert shop.restore(check=True)["changed"]
    assert len(writes(box)) == count
    results.append(shop.restore())
    shop.assert_whole()

    shown = json.dumps(results) + "".join(str(call.args) for call in box.calls)
    shown += "".join(base64.b64decode(call.args[2]).decode() for call in box.calls if call.method == "vm.exec")
    shown += "".join(path.read_text() for path in shop.made.guests.folder.glob("vm-*/commands"))
    for secret in (*shop.made.guests.secrets, STORE["secret_key"]):
        assert secret not in shown
    with pytest.raises(Failed, match="is healthy"):
        shop.restore()


@pytest.mark.slow
def test_a_server_that_is_left_keeps_its_vm_and_its_old_data(cluster):
    shop = cluster(control_plane={"count": 3})
    shop.back_up()
    shop.lose(0, 1)
    survivor = named(shop.made.box, "shop-control-plane-2")
    database = shop.made.guests.root(survivor) / "var/lib/rancher/rke2/server/db"
    (database / "etcd").mkdir(parents=True)
    shop.made.box.call("vm.action", "poweroff", survivor.id)
    shop.made.box.settle()
    with pytest.raises(Failed, match=r"shop-control-plane-2 \(\d+\) is in state POWEROFF"):
        shop.restore()
    shop.made.box.call("vm.action", "resume", survivor.id)
    shop.made.box.settle()
    with pytest.raises(Failed, match=r"running on shop-control-plane-2\. .*lost its quorum.*oneks\.cluster\.restore"):
        shop.operator.site(api_timeout=0.3)

    shop.restore()
    assert survivor in ours(shop.made.box)
    assert len(list(database.glob("etcd-before-restore-*"))) == 1
    shop.assert_whole()


@pytest.mark.slow
def test_a_destroyed_deployment_is_restored_from_the_file_alone(cluster):
    config = {"etcd-s3": True, "etcd-s3-bucket": "backups"}
    shop = cluster(kubernetes={"rke2_config": config}, workers=[workers(1)])
    shop.back_up()
    shop.operator.destroy()
    shop.lose()
    shop.made.setting(rke2_config={})
    assert "to create 1 missing worker" in shop.restore()["report"][1]
    shop.operator.site()
    shop.assert_whole()


def test_a_healthy_control_plane_is_refused_even_where_the_controller_cannot_reach_it(cluster):
    shop = cluster()
    shop.back_up()
    with pytest.raises(Failed, match=r"is healthy, on shop-control-plane-0"):
        shop.restore(check=True)
    shop.made.kubernetes.refuse = lambda *_: 503
    with pytest.raises(Failed, match=r"is healthy, on shop-control-plane-0") as refusal:
        shop.restore()
    assert not refusal.value.result["changed"]
    assert "Run again" not in refusal.value.result["msg"]
    assert not any("stop" in line for line in shop.made.guests.commands(named(shop.made.box, "shop-control-plane-0")))


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (lambda guests: guests.fail("rke2", "cluster-reset"), "could not be restored"),
        (lambda guests: guests.fail("systemctl", "restart rke2-agent"), "shop-general-0"),
    ],
)
@pytest.mark.slow
def test_a_restore_that_fails_goes_on_later_and_never_leaves_an_empty_cluster(cluster, fault, said):
    shop = cluster(workers=[workers(1)])
    shop.back_up()
    shop.lose(0)
    fault(shop.made.guests)
    with pytest.raises(Failed, match=said):
        shop.restore()
    if "restored" in said:
        with pytest.raises(Failed, match="restore of shop is not finished"):
            shop.operator.site()
    shop.made.guests.repair()
    shop.restore()
    shop.assert_whole()


def test_a_snapshot_that_did_not_reach_the_bucket_is_no_backup(cluster):
    shop = cluster()
    shop.back_up()
    earlier = shop.file.read_text()
    shop.store(bucket="misspelt")
    with pytest.raises(Failed, match="did not reach the bucket") as failure:
        shop.back_up()
    assert "destroy" not in str(failure.value)
    assert shop.file.read_text() == earlier
    server = shop.made.guests.root(named(shop.made.box, "shop-control-plane-0"))
    assert not list((server / "var/lib/rancher/rke2/server/db/snapshots").iterdir())


def test_slips_are_refused_before_anything_is_written(cluster, tmp_path):
    shop = cluster()
    shop.back_up()
    shop.lose(0)
    notes = tmp_path / "notes.txt"
    notes.write_text("mine")
    shop.made.box.calls.clear()
    for work, options, said in [
        (shop.back_up, {"backup_file": None}, "passphrase to keep that in the bucket, or oneks_backup_file"),
        (shop.back_up, {"backup_file": str(notes)}, "is not a file that oneks.cluster.backup has written"),
        (shop.back_up, {"kubernetes": {}}, "Set oneks_kubernetes.backup_store"),
        (shop.back_up, {"provisioner": "none"}, "provisioner direct"),
        (shop.back_up, {}, "no cluster called shop with a control plane"),
        (shop.restore, {"backup_file": str(tmp_path / "missing")}, "No such file"),
        (shop.restore, {"name": "other"}, "is a backup of shop, not of other"),
        (shop.restore, {"kubernetes": {"cni": "cilium"}}, "has cni canal"),
        (shop.restore, {"kubernetes": {"rke2_config": {"cluster-cidr": "10.9.0.0/16"}}}, "cluster-cidr 10.42.0.0/16"),
    ]:
        with pytest.raises(Failed, match=said):
            work(**options)
    assert not writes(shop.made.box)
    assert notes.read_text() == "mine"


@pytest.mark.kubernetes
def test_a_snapshot_goes_through_a_real_bucket(cluster, stack):
    shop = cluster()
    endpoint = stack.enter_context(seaweedfs(shop.made.guests, shop.made.kubernetes.address, STORE))
    store = {**STORE, "endpoint": endpoint, "folder": "shop"}
    shop.made.setting(backup_store={**store, "secret_key": "wrong"})
    with pytest.raises(Failed, match="did not reach the bucket") as failure:
        shop.back_up()
    assert "destroy" not in str(failure.value)
    shop.made.setting(backup_store=store)
    assert shop.back_up()["snapshot"].startswith("s3://backups/shop/oneks.shop.")
    shop.lose(0)
    shop.file.write_text(shop.file.read_text().replace(STORE["secret_key"], "a key that has been changed since"))
    shop.restore()
    shop.assert_whole()

    shop.without_the_file()
    shop.back_up()
    shop.lose(0)
    assert not shop.restore().get("warnings")
    shop.assert_whole()


@pytest.mark.slow
def test_the_bucket_and_the_passphrase_are_enough(cluster):
    shop = cluster()
    shop.without_the_file()
    results = [shop.back_up()]
    (sealed,) = shop.bucket.glob(".metadata/*")
    assert not any(secret.encode() in sealed.read_bytes() for secret in shop.made.guests.secrets)
    # As RKE2's schedule leaves one: later, and with nothing sealed beside it.
    (first,) = shop.bucket.glob("oneks.*")
    scheduled = shutil.copy(first, first.with_name(first.name.replace("backup", "scheduled")))
    with pytest.raises(Failed, match=rf"(?s)is healthy.*{scheduled.name}.*{first.name}"):
        shop.restore(check=True)
    shop.operator.destroy()
    shop.lose()

    shop.store(passphrase="another passphrase")
    with pytest.raises(Failed, match="passphrase does not open"):
        shop.restore()
    shop.store(passphrase=PASSPHRASE)
    assert shop.restore(check=True, snapshot=first.name)["snapshot"].endswith(first.name)
    results.append(shop.restore())
    assert results[1]["snapshot"].endswith(scheduled.name)
    shop.assert_whole()
    assert PASSPHRASE not in json.dumps(results) + "".join(str(call.args) for call in shop.made.box.calls)


def test_a_snapshot_that_may_be_of_another_cluster_must_be_named(cluster):
    shop = cluster()
    shop.without_the_file()
    (shop.bucket / "oneks.shop.0123abcd.backup-shop-control-plane-0-1").write_text("theirs")
    shop.lose(0)
    with pytest.raises(Failed, match="may be of another cluster called shop"):
        shop.restore()


def test_no_snapshot_is_deleted_unless_keep_says_so_and_then_only_the_clusters_own(cluster):
    shop = cluster()
    shop.back_up()
    (first,) = shop.bucket.glob("oneks.*")
    others = {
        shop.bucket / f"{start}-shop-control-plane-0-1" for start in ("oneks-backup", "oneks.shop.0123abcd.backup")
    }
    for path in (*others, *(first.with_name(f"{first.name}{number}") for number in range(5))):
        path.write_text("earlier")
    shop.back_up()
    assert len(list(shop.bucket.glob("oneks*"))) == 9
    shop.store(keep=2)
    shop.back_up()
    assert len(set(shop.bucket.glob("oneks*")) - others) == 2
    assert all(path.exists() for path in others)


def test_no_server_is_touched_for_a_snapshot_that_is_gone_or_too_old(cluster):
    shop = cluster(workers=[workers(1)])
    shop.back_up()
    shop.lose(0)
    shop.made.box.calls.clear()
    text = shop.file.read_text()
    shop.file.write_text(json.dumps({**json.loads(text), "kubernetes_version": "v1.29.1"}))
    with pytest.raises(Failed, match=r"snapshot is of v1\.29\.1.*one minor version at a time"):
        shop.restore()
    shop.file.write_text(text)
    next(shop.bucket.glob("oneks.*")).unlink()
    with pytest.raises(Failed, match=r"s3://backups/oneks\..* does not exist"):
        shop.restore()
    assert not writes(shop.made.box)


@pytest.mark.slow
def test_a_bucket_that_only_the_servers_reach_is_not_checked(cluster):
    shop = cluster(kubernetes={"backup_store": STORE})
    shop.back_up()
    shop.lose(0)
    assert shop.restore(check=True)["warnings"][0].startswith("Not checked: whether the snapshot exists.")


def test_a_job_is_told_that_its_file_may_not_last(cluster, monkeypatch):
    shop = cluster()
    monkeypatch.setenv("AWX_PRIVATE_DATA_DIR", "/runner")
    assert "backup_store.passphrase" in shop.back_up(check=True)["warnings"][0]


def test_a_schedule_reaches_the_servers_in_place(cluster):
    shop = cluster(workers=[workers(1)])
    shop.store(schedule="0 */6 * * *", keep=12)
    assert "Run oneks.cluster.backup once" in shop.operator.site()["report"][-1]
    assert shop.operator.upgrade(in_place=True)["changed_in_place"] == ["shop-control-plane-0"]
    config = shop.made.guests.joined[named(shop.made.box, "shop-control-plane-0").id]
    assert (config["etcd-snapshot-schedule-cron"], config["etcd-s3-retention"]) == ("0 */6 * * *", 12)
    assert shop.back_up()["snapshot"].startswith(
        f"s3://backups/{config['etcd-snapshot-name'].removesuffix('scheduled')}"
    )
    assert "backup once" not in shop.operator.site()["report"][-1]

    # The exported variables lack the keys, and that is no change.
    exported = as_options(shop.operator.export()["variables"])
    assert not shop.operator.upgrade(check=True, **exported)["changed"]


def test_an_upgrade_stops_at_a_local_snapshot_that_is_empty(built_world):
    made = built_world()
    made.guests.fail("disk")
    with pytest.raises(Failed, match="is missing or empty"):
        made.operator.upgrade(control_plane={"memory": 5000})
    assert [vm.name for vm in ours(made.box, "control_plane")] == ["shop-control-plane-0"]
