"""Nsight Compute reports. Recognising one must not cost the import of protobuf."""

from sassinspect.model.program import Program
from sassinspect.readers.io.source import Request, Source

MAGIC = b"NVR\0"


def recognises(data: memoryview) -> bool:
    return data[: len(MAGIC)] == MAGIC


def read(source: Source, request: Request) -> Program:
    from sassinspect.readers.ncu.report.launches import read_report

    return read_report(source, request)
