// How each kind of box looks. `look` has the colours, the zoom, and whether the box is selected or
// found by the search.

const SANS = "system-ui, sans-serif";
const MONO = "ui-monospace, monospace";
const LINE_HEIGHT = 17;
const MONO_WIDTH = 6.7;
// Below this zoom, text is too small to read.
const LEGIBLE = 0.35;

function clip(text, length) {
  return text.length > length ? text.slice(0, length - 1) + "…" : text;
}

// `share` is a transpose's bytes as a part of the largest one's.
function sizeOp(box, share) {
  box.width = 150;
  box.height = 34;
  box.paint = paintOp;
  if (box.kind !== "transpose") return;
  box.weight = Math.sqrt(share);
  box.height = Math.max(24, 2 * radius(box));
  box.paint = paintTranspose;
}

function radius(box) {
  return 5 + 15 * box.weight;
}

// However far one zooms out, a transpose stays in sight.
function paintedRadius(box, zoom) {
  return Math.max(radius(box), (1.5 + 4 * box.weight) / zoom);
}

function sizeClass(box) {
  const longest = box.members.reduce((most, each) => Math.max(most, each.text.length), 0);
  box.width = 24 + MONO_WIDTH * Math.min(44, Math.max(longest, box.label.length));
  box.height = 8 + LINE_HEIGHT * (1 + box.members.length);
  box.paint = paintClass;
}

// The ground behind a box of a body or a function. It reaches that of the neighbours.
function paintScope(pen, box, colors) {
  const [width, height] = [box.width + GAP_X + 1, box.height + GAP_Y + 1];
  pen.fillStyle = colors["inner-ground"];
  pen.fillRect(box.x - width / 2, box.y - height / 2, width, height);
}

function paintCard(pen, box, look, fill, rounding) {
  pen.beginPath();
  pen.roundRect(box.x - box.width / 2, box.y - box.height / 2, box.width, box.height, rounding);
  pen.fillStyle = look.found ? look.colors.found : fill;
  pen.fill();
  pen.strokeStyle = look.selected ? look.colors.accent : box.scope ? look.colors.inner : look.colors.edge;
  pen.lineWidth = look.selected ? 2.5 / Math.min(1, look.zoom) : Math.max(0.8, 0.5 / look.zoom);
  pen.setLineDash(box.scope ? [5, 3] : []);
  pen.stroke();
}

function paintText(pen, text, x, y, width, font, color) {
  pen.font = font;
  pen.fillStyle = color;
  pen.fillText(text, x, y, width);
}

function paintOp(pen, box, look) {
  const { colors } = look;
  const isOp = box.kind === "op";
  paintCard(pen, box, look, isOp ? colors.card : colors.tint, isOp ? 6 : 17);
  if (look.zoom < LEGIBLE) return;
  const ink = box.isConstant ? colors.muted : colors.ink;
  pen.textAlign = "center";
  paintText(pen, clip(box.label, 21), box.x, box.y - 6, 136, `600 12px ${SANS}`, ink);
  paintText(pen, clip(box.type, 26), box.x, box.y + 9, 136, `10px ${SANS}`, colors.muted);
}

function paintTranspose(pen, box, look) {
  const { colors } = look;
  const size = paintedRadius(box, look.zoom);
  const disc = (r, color) => {
    pen.beginPath();
    pen.arc(box.x, box.y, r, 0, 2 * Math.PI);
    pen.fillStyle = color;
    pen.fill();
  };
  if (look.selected || look.found) {
    disc(size + 5 / Math.min(1, look.zoom), look.selected ? colors.accent : colors.found);
    disc(size + 2, colors.ground);
  }
  disc(size, colors.transpose);
  if (box.isConstant) disc(size * 0.65, colors.ground);
  if (look.zoom < LEGIBLE) return;
  const x = box.x + size + 9;
  pen.textAlign = "left";
  paintText(pen, box.size, x, box.y - 6, 62, `600 10px ${SANS}`, colors.transpose);
  paintText(pen, box.perm, x, box.y + 6, 62, `10px ${SANS}`, colors.muted);
}

function paintClass(pen, box, look) {
  const { colors } = look;
  paintCard(pen, box, look, colors.card, 7);
  const left = box.x - box.width / 2;
  const top = box.y - box.height / 2 + 4;
  const line = (k, text, color) => {
    if (look.zoom < LEGIBLE) return;
    const y = top + (k + 0.5) * LINE_HEIGHT;
    paintText(pen, clip(text, 44), left + 14, y, box.width - 20, `11px ${MONO}`, color);
  };
  pen.textAlign = "left";
  line(0, box.label, colors.muted);
  box.members.forEach((member, k) => {
    const y = top + (k + 1) * LINE_HEIGHT;
    pen.fillStyle = colors.found;
    if (member.isNew) pen.fillRect(left + 3, y, box.width - 6, LINE_HEIGHT - 1);
    pen.fillStyle = colors.good;
    if (member.isChosen) pen.fillRect(left + 5, y + 2, 4, LINE_HEIGHT - 5);
    line(k + 1, member.text, member.isPermute && !member.isNew ? colors.transpose : colors.ink);
  });
}
