"""OpenNebula's cloud controller, which gives each Node the provider id that Cluster API waits for."""

from __future__ import annotations

from collections.abc import Mapping

from .api import Object
from .kubeconfig import as_yaml

_NAME = "opennebula-cloud-controller-manager"
# It runs as cluster-admin, so a new release must not arrive by itself.
_IMAGE = "ghcr.io/opennebula/cloud-provider-opennebula:v0.1.2"
_NAMESPACE = "kube-system"
_TOLERATED = ("node.cloudprovider.kubernetes.io/uninitialized", "node-role.kubernetes.io/control-plane")


def cloud_controller(cluster: str, url: str, auth: str, networks: Mapping[str, str], template: str) -> list[Object]:
    config = {
        "endpoint": {"ONE_XMLRPC": url, "ONE_AUTH": auth},
        "publicNetwork": {"name": networks["public"]},
        "privateNetwork": {"name": networks["private"]},
        "virtualRouter": {"templateName": template},
    }
    binding = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": f"system:{_NAME}"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": _NAME, "namespace": _NAMESPACE}],
    }
    daemons = {
        "selector": {"matchLabels": {"k8s-app": _NAME}},
        "template": {"metadata": {"labels": {"k8s-app": _NAME}}, "spec": _pod(cluster)},
    }
    return [
        _object("v1", "Secret", stringData={"config.yaml": as_yaml([{"opennebula": config}])}),
        _object("v1", "ServiceAccount"),
        binding,
        _object("apps/v1", "DaemonSet", spec=daemons),
    ]


def _pod(cluster: str) -> Object:
    container = {
        "name": "manager",
        "image": _IMAGE,
        "imagePullPolicy": "IfNotPresent",
        "command": [
            f"/{_NAME}",
            "--cloud-provider=opennebula",
            "--cloud-config=/etc/one/config.yaml",
            f"--cluster-name={cluster}",
            "--controllers=cloud-node,cloud-node-lifecycle,service-lb-controller",
            "--leader-elect=true",
            "--use-service-account-credentials",
        ],
        "volumeMounts": [{"name": "config", "mountPath": "/etc/one", "readOnly": True}],
    }
    return {
        "serviceAccountName": _NAME,
        "hostNetwork": True,
        "nodeSelector": {"node-role.kubernetes.io/control-plane": "true"},
        "tolerations": [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in _TOLERATED],
        "containers": [container],
        "volumes": [{"name": "config", "secret": {"secretName": _NAME}}],
    }


def _object(version: str, kind: str, **body: object) -> Object:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": _NAME, "namespace": _NAMESPACE}, **body}
