"""What the optimiser did."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from untwist._core import format_bytes

#: What comes first: the number of transposes, or the bytes that they move.
Objective = Literal["count", "bytes"]


@dataclass(frozen=True)
class Report:
    backend: str
    #: Once each op that demands a layout is wrapped in transposes.
    transposes_before: int
    transposes_after: int
    bytes_before: int
    bytes_after: int
    #: Whether it is proved that the rules reach no better graph.
    optimal: bool
    seconds: float
    #: All that `untwist optimize --report` writes, such as why each transpose is left.
    details: dict[str, Any] = field(repr=False)
    #: With `html=True`, the page that `untwist optimize --html` writes.
    html: str | None = field(default=None, repr=False)

    @classmethod
    def from_json(cls, text: str, html: str = "") -> "Report":
        details = json.loads(text)
        before, after = details["before"], details["after"]
        return cls(
            details["backend"],
            before["transposes"],
            after["transposes"],
            before["bytes"],
            after["bytes"],
            details["optimal"],
            details["seconds"],
            details,
            html or None,
        )

    def why(self) -> str:
        """A line for each transpose that is left, as `untwist optimize --why` prints."""
        return "\n".join(
            f"{format_bytes(each['bytes']):>10}  {each['type']}: between {each['producer']} and "
            + each["consumer"]
            + (f"; {each['cause']}" if each.get("cause") else "")
            for each in self.details["remaining"]
        )

    def __str__(self) -> str:
        return (
            f"transposes {self.transposes_before} -> {self.transposes_after} "
            f"({'optimal' if self.optimal else 'not proved optimal'}), "
            f"bytes moved {self.bytes_before:,} -> {self.bytes_after:,}"
        )
