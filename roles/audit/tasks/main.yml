---
- name: Audit the deployment
  oneks.cluster.oneks_audit:
    from_variables: true
  register: oneks_audit_result
  failed_when: false  # The last task fails instead, and does not print the whole result.

- name: Hand the findings to AWX
  ansible.builtin.set_stats:
    data:
      oneks_audit:
        compliant: "{{ oneks_audit_result.compliant | default(false) }}"
        errors: "{{ oneks_audit_result.errors | default([]) }}"
        what_if: "{{ oneks_audit_result.what_if | default([]) }}"
        single_points: "{{ oneks_audit_result.single_points | default([]) }}"
        headroom: "{{ oneks_audit_result.headroom | default({}) }}"
    aggregate: false

- name: Give the findings
  ansible.builtin.debug:
    msg: "{{ oneks_audit_result.report | default(oneks_audit_result.msg.splitlines()) }}"

- name: Pass only if the policy holds
  ansible.builtin.assert:
    that: oneks_audit_result.compliant | default(false)
    fail_msg: "{{ oneks_audit_result.msg.splitlines() | first }}"
    quiet: true
