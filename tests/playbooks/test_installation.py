"""The collection as a user gets it: from the built archive and from git."""

import json
import re
import shutil
import sys
import tarfile
from importlib.resources import files
from pathlib import Path

import pytest

from tests.support.ansible import Project
from tests.support.clouds import deployment, ours
from tests.support.operator import ROOT

pytestmark = pytest.mark.install
HOME = Path.home()
BOOTSTRAP = """import subprocess, sys
subprocess.check_call([sys.executable, "-m", "ensurepip"])
subprocess.check_call([sys.executable, "-m", "pip", "install", *(word for word in sys.argv if "==" in word)])
"""


@pytest.fixture
def project(serve, tmp_path):
    box, _operator = serve()
    made = Project(tmp_path, box)
    shutil.rmtree(tmp_path / "collections")
    made.box, made.installed = box, tmp_path / "collections/ansible_collections/oneks/cluster"
    return made


def install_the_archive(project):
    project.run("ansible-galaxy", "collection", "build", ROOT)
    (archive,) = project.folder.glob("*.tar.gz")
    project.run("ansible-galaxy", "collection", "install", archive)
    return archive


def assert_it_deploys(project):
    project.playbook("site", {"oneks_provisioner": "none", "deployment": deployment()})
    assert len(ours(project.box)) == 2


def test_the_archive_is_tidy_documented_and_runs_by_name(project):
    with tarfile.open(install_the_archive(project)) as archive:
        names = archive.getnames()
    assert {name.partition("/")[0] for name in names} == {
        *("CHANGELOG.rst", "FILES.json", "LICENSE", "MANIFEST.json", "README.md", "requirements.txt"),
        *("changelogs", "docs", "examples", "guest", "meta", "playbooks", "plugins", "roles", "schemas", "tests"),
    }
    assert not [
        name for name in names if "__pycache__" in name or (name.startswith("tests/") and name != "tests/config.yml")
    ]
    assert_it_deploys(project)
    for kind, paths in (
        ("module", "plugins/modules/*.py"),
        ("inventory", "plugins/inventory/*.py"),
        ("role", "roles/*"),
    ):
        wanted = sorted(f"oneks.cluster.{path.stem}" for path in ROOT.glob(paths))
        assert sorted(json.loads(project.run("ansible-doc", "--json", "--type", kind, *wanted))) == wanted


def test_it_installs_from_git(project):
    source = project.folder / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for command in (("init",), ("add", "."), (*identity, "commit", "--message", "All")):
        project.run("git", "-C", source, *command)
    project.run("ansible-galaxy", "collection", "install", f"git+{source.as_uri()}")
    assert_it_deploys(project)


def test_ansible_builder_takes_the_execution_environment(project):
    install_the_archive(project)
    shutil.copy(ROOT / "examples/awx/execution-environment.yml", project.folder)
    project.run("ansible-builder", "create")
    assert list(project.folder.glob("context/_build/archives/*.tar.gz"))
    assert "pyone" in project.run("ansible-builder", "introspect", project.folder / "collections")


def sanity_home():
    """A home in which ansible-test keeps its tools between runs, and gets pip from Python and not from the web."""
    home = Path(sys.prefix, "sanity-home")
    cache = home / ".ansible/test/cache"
    cache.mkdir(parents=True, exist_ok=True)
    requirements = files("ansible_test").joinpath("_internal/python_requirements.py").read_text()
    for version in re.findall(r"pip=.([\d.]+)", requirements):
        (cache / f"get_pip_{version.replace('.', '_')}.py").write_text(BOOTSTRAP)
    for settings in (".config", ".pip"):  # pip's.
        if (HOME / settings).exists() and not (home / settings).exists():
            (home / settings).symlink_to(HOME / settings)
    return home


def test_the_archive_passes_sanity(project):
    install_the_archive(project)
    project.folder, project.environment["HOME"] = project.installed, str(sanity_home())
    project.run(
        "ansible-test", "sanity", "--python", f"{sys.version_info.major}.{sys.version_info.minor}", "--color", "no"
    )
