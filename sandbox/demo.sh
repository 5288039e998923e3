#!/bin/sh
# What `make demo` runs once the sandbox is up.
set -eu
cd examples

echo "=== First with a private network of another cluster. It is refused, and nothing is created."
if ansible-playbook site.yml -e oneks_private_network=west-private; then
    echo "That should have been refused." >&2
    exit 1
fi

echo "=== Now as examples/inventory/group_vars/all.yml has it."
ansible-playbook site.yml
