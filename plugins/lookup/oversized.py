# Copyright: The oneks.cluster contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: oversized
short_description: Name the variables of a deployment that are too large to be read
version_added: 1.1.0
author: The oneks.cluster contributors (!UNKNOWN)
description:
  - A few lines of YAML anchors can stand for millions of values. Ansible reads them all before a role starts.
  - This stops counting at the collection's limit. The playbooks call it before their roles.
"""

EXAMPLES = r"""
- name: Stop before Ansible reads them
  ansible.builtin.assert:
    that: query("oneks.cluster.oversized") | length == 0
"""

RETURN = r"""
_list:
  description: A message for each variable that is too large.
  type: list
  elements: str
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..plugin_utils.oversized import find_oversized


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[Any], variables: dict[str, Any] | None = None, **kwargs: Any) -> list[str]:
        return find_oversized(variables or {})
