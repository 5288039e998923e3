"""Plans against a sandbox with no HTTP in between, for the tests that plan thousands of times."""

import xml.etree.ElementTree as ET

from plugins.module_utils.cloud.snapshot import Snapshot
from plugins.module_utils.placement.planner import make_verdict
from plugins.module_utils.placement.verdict import Intent
from plugins.module_utils.report.results import verdict_result
from plugins.module_utils.spec.parse import parse


class DirectClient:
    def __init__(self, box):
        self.text = box.call

    def read(self, method, *arguments):
        return ET.fromstring(self.text(method, *arguments))


def verdict_on(box, options):
    return verdict_result(make_verdict(parse(options), Snapshot(DirectClient(box)), Intent()))
