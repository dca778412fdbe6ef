"""Draws an e-graph as SVG: a dashed box for each class, and in it a box for each node."""

import html
from collections.abc import Mapping, Sequence

MOST_NODES = 300

#: An op, the classes that it reads, and its number, which is higher for a later node.
_Node = tuple[str, Sequence[int], int]
_LETTER, _PAD, _HEIGHT, _GAP, _ROW, _LONGEST = 8, 7, 24, 22, 88, 24


def notice(text: str) -> str:
    return _document(_LETTER * len(text), _HEIGHT, [_text(_LETTER * len(text) / 2, 12, text)])


def draw(classes: Mapping[int, Sequence[_Node]]) -> str:
    rows = _rows(classes)
    widths = {id: _PAD + sum(_width(op) + _PAD for op, _, _ in classes[id]) for id in classes}
    lengths = [sum(widths[id] + _GAP for id in row) for row in rows]
    whole = max(lengths, default=0) + _GAP
    corners: dict[int, tuple[float, float]] = {}
    for level, (row, length) in enumerate(zip(rows, lengths, strict=True)):
        x = (whole - length + _GAP) / 2
        for id in row:
            corners[id] = x, _GAP + _ROW * (len(rows) - 1 - level)
            x += widths[id] + _GAP

    boxes, arrows, nodes = [], [], []
    for id, (x, y) in corners.items():
        style = 'fill="#e3edff" stroke="#2563eb" stroke-dasharray="4 3"'
        boxes.append(_box(x, y, widths[id], _HEIGHT + 2 * _PAD, style, f"class {id}"))
        for op, children, _ in classes[id]:
            x += _PAD
            nodes.append(_box(x, y + _PAD, _width(op), _HEIGHT, 'fill="#fff" stroke="#667085"', op))
            nodes.append(_text(x + _width(op) / 2, y + _PAD + _HEIGHT / 2, _label(op)))
            for k, child in enumerate(children):
                x0, y0 = x + _width(op) * (k + 1) / (len(children) + 1), y + _PAD + _HEIGHT
                x1, y1 = corners[child][0] + widths[child] / 2, corners[child][1]
                arrows.append(
                    f'<path d="M{x0:.0f},{y0:.0f} C{x0:.0f},{y0 + 36:.0f} {x1:.0f},{y1 - 30:.0f} '
                    f'{x1:.0f},{y1:.0f}" fill="none" stroke="#667085" marker-end="url(#tip)"/>'
                )
            x += _width(op)
    return _document(whole, _ROW * len(rows), boxes + arrows + nodes)


def _rows(classes: Mapping[int, Sequence[_Node]]) -> list[list[int]]:
    """Leaves come first. A class lies above all that its oldest node reads, which are older."""
    levels: dict[int, int] = {}
    rows: list[list[int]] = []
    for id in sorted(classes, key=lambda id: classes[id][0][2] if classes[id] else -1):
        reads = classes[id][0][1] if classes[id] else []
        levels[id] = 1 + max((levels.get(child, -1) for child in reads), default=-1)
        if levels[id] == len(rows):
            rows.append([])
        rows[levels[id]].append(id)
    return rows


def _label(op: str) -> str:
    return op if len(op) <= _LONGEST else op[: _LONGEST - 1] + "…"


def _width(op: str) -> int:
    return _LETTER * len(_label(op)) + 2 * _PAD


def _escaped(text: str) -> str:
    return html.escape("".join(each if each.isprintable() else "?" for each in text))


def _box(x: float, y: float, width: float, height: float, style: str, title: str) -> str:
    return (
        f'<rect x="{x}" y="{y}" width="{width}" height="{height}" rx="5" {style}>'
        f"<title>{_escaped(title)}</title></rect>"
    )


def _text(x: float, y: float, text: str) -> str:
    return f'<text x="{x}" y="{y}" dominant-baseline="central">{_escaped(text)}</text>'


def _document(width: float, height: float, parts: Sequence[str]) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="monospace" font-size="13" '
        'text-anchor="middle" fill="#1c2430">'
        '<marker id="tip" refX="7" refY="3.5" markerWidth="7" markerHeight="7" orient="auto">'
        '<path d="M0,0 L7,3.5 L0,7" fill="#667085"/></marker>'
        f'<rect width="100%" height="100%" fill="#fff"/>{"".join(parts)}</svg>'
    )
