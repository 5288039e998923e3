---
job_templates:
  - {name: OneKS validate, playbook: validate.yml}
  - {name: OneKS deploy, playbook: site.yml}
  - {name: OneKS audit, playbook: audit.yml}

workflow:
  name: OneKS validate, approve and deploy
  nodes:
    - identifier: validate
      unified_job_template: {type: job_template, name: OneKS validate, organization: {name: "{{ awx_organization }}"}}
      related:
        success_nodes: [{identifier: approve}]
    - identifier: approve
      unified_job_template: {type: workflow_approval, name: Approve the plan, timeout: 86400}
      related:
        success_nodes: [{identifier: deploy}]
    - identifier: deploy
      unified_job_template: {type: job_template, name: OneKS deploy, organization: {name: "{{ awx_organization }}"}}

schedule:
  name: OneKS hourly audit
  job_template: OneKS audit
  rrule: DTSTART:20260101T000000Z RRULE:FREQ=HOURLY;INTERVAL=1
