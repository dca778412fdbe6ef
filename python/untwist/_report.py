"""What the optimiser did."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, cast

from untwist._core import format_bytes, format_cost

#: What comes first: the number of transposes, the bytes that they move, or the estimated time.
Objective = Literal["count", "bytes", "time"]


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

    @property
    def cost_before(self) -> float | None:
        """The estimated cost of a run, in `details["unit"]`. None if there are no costs."""
        return cast(float | None, self.details["before"].get("cost"))

    @property
    def cost_after(self) -> float | None:
        return cast(float | None, self.details["after"].get("cost"))

    def why(self) -> str:
        """A line for each transpose that is left, as `untwist optimize --why` prints."""
        return "\n".join(
            f"{format_cost(each['cost']) if 'cost' in each else format_bytes(each['bytes']):>10}  "
            f"{each['type']}: between {each['producer']} and {each['consumer']}"
            + (f"; {each['cause']}" if each.get("cause") else "")
            for each in self.details["remaining"]
        )

    def __str__(self) -> str:
        text = (
            f"transposes {self.transposes_before} -> {self.transposes_after} "
            f"({'optimal' if self.optimal else 'not proved optimal'}), "
            f"bytes moved {self.bytes_before:,} -> {self.bytes_after:,}"
        )
        if self.cost_before is None or self.cost_after is None:
            return text
        costs = f"{format_cost(self.cost_before)} -> {format_cost(self.cost_after)}"
        return f"{text}, estimate {costs} {self.details['unit']}".rstrip()
