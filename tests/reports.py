"""Takes a recorded report apart, to damage or repeat its records."""

import struct

from sassinspect.readers.ncu.report.framing import Frames
from tests.paths import CORPORA


def recorded(name):
    return (CORPORA / "reports" / f"{name}.ncu-rep").read_bytes()


def spans(report, kind):
    """Where each record of this kind starts and ends."""
    return [(each.end - len(each.data), each.end) for each in Frames(memoryview(report)) if each.kind == kind]


def blocks(report):
    """All but the file's header. Written again after the report, they repeat its launches."""
    return report[8 + struct.unpack_from("<I", report, 4)[0] :]


def overwritten(data, at, new):
    return data[:at] + new + data[at + len(new) :]
