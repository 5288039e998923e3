from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  api_url:
    description: The front end's XML-RPC endpoint. By default E(ONE_URL), or else E(ONE_XMLRPC).
    type: str
  api_username:
    description:
      - The OpenNebula user.
      - By default E(ONE_USERNAME), or else from the file that E(ONE_AUTH) names, or else from C(~/.one/one_auth).
    type: str
  api_password:
    description: The user's password or login token. By default E(ONE_PASSWORD), or else from the same file.
    type: str
  validate_certs:
    description: Whether the front end's TLS certificate is verified.
    type: bool
    default: true
  ca_path:
    description: A file of certificate authorities to trust for the front end, in place of the usual ones.
    type: path
  api_timeout:
    description: The seconds that one call may take, with its retries.
    type: float
    default: 30
requirements:
  - Python 3.11 or newer
  - The libraries in the collection's requirements.txt, which are pyone, jsonschema, highspy, PyYAML and requests
notes:
  - E(http_proxy), E(https_proxy) and E(no_proxy) are honoured.
"""
