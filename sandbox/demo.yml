---
# The cloud of `make demo`, of the Molecule scenarios and, with changes, of most tests.
clusters:
  - {id: 100, name: east}
  - {id: 101, name: west}
hosts:
  - {id: 0, name: east-1, cluster: 100, cpu: 16, memory: 65536, attributes: {RACK: a}}
  - {id: 1, name: east-2, cluster: 100, cpu: 16, memory: 65536, attributes: {RACK: a}}
  - {id: 2, name: east-3, cluster: 100, cpu: 16, memory: 65536, attributes: {RACK: b}}
  - {id: 3, name: east-4, cluster: 100, cpu: 16, memory: 65536, attributes: {RACK: c}}
  - {id: 4, name: west-1, cluster: 101, cpu: 16, memory: 65536, attributes: {RACK: d}}
  - {id: 5, name: west-2, cluster: 101, cpu: 16, memory: 65536, attributes: {RACK: e}}
datastores:
  - {id: 100, name: east-system, type: system, clusters: [100]}
  - {id: 101, name: images, type: image, clusters: [100, 101]}
  - {id: 102, name: west-system, type: system, clusters: [101]}
networks:
  # On loopback, where the imitated Kubernetes API answers at a router's address.
  - {id: 0, name: public, first_ip: 127.0.2.10, size: 30, clusters: [100, 101]}
  - {id: 1, name: east-private, first_ip: 198.51.100.10, size: 200, clusters: [100]}
  - {id: 2, name: west-private, first_ip: 203.0.113.10, size: 200, clusters: [101]}
images:
  - id: 0
    name: OneKS Appliance
    datastore: 101
    path: https://market.example/appliance/c3ecb387-e726-49fe-975d-fa39c6d40d05/download/0
  - {id: 1, name: Ubuntu 24.04, datastore: 101, path: "https://market.example/node.qcow2"}
  - {id: 2, name: Service Virtual Router, datastore: 101, path: "https://market.example/vrouter.qcow2"}
templates:
  - {id: 0, name: OneKS Appliance, image: 0}
