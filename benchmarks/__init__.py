"""Measures the collection against the cost of OpenNebula and Ansible themselves. docs/performance.md has the method."""
