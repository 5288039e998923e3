"""Characters that text cannot carry everywhere."""

from __future__ import annotations

import re

NOT_UNICODE = re.compile("[\ud800-\udfff]")  # Half of a pair, as a JSON or YAML escape can write it.
# XML cannot carry these at all, and turns a carriage return into a line feed.
NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
