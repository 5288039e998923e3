---
credential_type:
  name: OpenNebula
  inputs:
    fields:
      - {id: url, type: string, label: XML-RPC endpoint}
      - {id: username, type: string, label: User}
      - {id: password, type: string, label: Password or login token, secret: true}
    required: [url, username, password]
  injectors:
    env:
      # These are for AWX to fill in, and not for Ansible.
      ONE_URL: !unsafe "{{ url }}"
      ONE_USERNAME: !unsafe "{{ username }}"
      ONE_PASSWORD: !unsafe "{{ password }}"
