"""Counts the lines of a text that a reader did not understand, for one warning."""

from dataclasses import dataclass

from sassinspect.readers.io.source import Request, Source


@dataclass(slots=True)
class Leftovers:
    count: int = 0
    first: int = 0

    def add(self, line_number: int) -> None:
        self.count += 1
        self.first = self.first or line_number

    def report(self, source: Source, request: Request) -> None:
        if self.count == 1:
            request.warn(source, f"1 line was not understood: line {self.first}")
        elif self.count:
            request.warn(source, f"{self.count:,} lines were not understood; the first is line {self.first}")
