---
# Needs the collection awx.awx, and CONTROLLER_HOST with its credentials. docs/awx.md has the steps.
- name: Load OneKS into AWX
  hosts: localhost
  connection: local
  gather_facts: false
  vars:
    awx_organization: Default
    awx_project: OneKS
    awx_inventory: OneKS
    awx_execution_environment: OneKS
    awx_credential: OpenNebula
  vars_files:
    - credential-type.yml
    - survey.yml
    - templates.yml
  tasks:
    - name: Create the credential type
      awx.awx.credential_type:
        name: "{{ credential_type.name }}"
        kind: cloud
        inputs: "{{ credential_type.inputs }}"
        injectors: "{{ credential_type.injectors }}"

    - name: Create the credential, from this shell's ONE_URL, ONE_USERNAME and ONE_PASSWORD
      awx.awx.credential:
        name: "{{ awx_credential }}"
        organization: "{{ awx_organization }}"
        credential_type: "{{ credential_type.name }}"
        update_secrets: false
        inputs:
          url: "{{ lookup('env', 'ONE_URL') }}"
          username: "{{ lookup('env', 'ONE_USERNAME') }}"
          password: "{{ lookup('env', 'ONE_PASSWORD') }}"
      no_log: true

    - name: Create the job templates
      awx.awx.job_template:
        name: "{{ item.name }}"
        playbook: "{{ item.playbook }}"
        organization: "{{ awx_organization }}"
        project: "{{ awx_project }}"
        inventory: "{{ awx_inventory }}"
        execution_environment: "{{ awx_execution_environment }}"
        credentials: ["{{ awx_credential }}"]
      loop: "{{ job_templates }}"

    - name: Create the workflow
      awx.awx.workflow_job_template:
        name: "{{ workflow.name }}"
        organization: "{{ awx_organization }}"
        survey_enabled: true
        survey_spec: "{{ survey }}"
        workflow_nodes: "{{ workflow.nodes }}"

    - name: Schedule the audit
      awx.awx.schedule:
        name: "{{ schedule.name }}"
        organization: "{{ awx_organization }}"
        unified_job_template: "{{ schedule.job_template }}"
        rrule: "{{ schedule.rrule }}"
