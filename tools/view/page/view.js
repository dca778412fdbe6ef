// A canvas that shows laid-out boxes, with pan, zoom and selection. A strip at its right edge maps
// the whole graph. Only what is in sight is painted, so a frame is cheap at any size.

const STRIP = 46;
const MARGIN = 18;

// Makes an element. Strings among `children` become text, never markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function themeColors() {
  const style = getComputedStyle(document.documentElement);
  const names = "ground card ink muted line edge accent tint transpose found good inner inner-ground".split(" ");
  return Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
}

class View {
  boxes = [];
  found = new Set();
  selected = null;
  hasStrip = false;
  // The point of the graph that is in the middle of the view, and pixels for each unit.
  x = 0;
  y = 0;
  zoom = 1;

  constructor(pane, onSelect) {
    this.onSelect = onSelect;
    this.canvas = element("canvas", { tabIndex: 0 });
    const button = (text, title, onclick) => element("button", { title, onclick }, text);
    const buttons = element(
      "div",
      { className: "zoom" },
      button("+", "Zoom in", () => this.zoomBy(1.5)),
      button("−", "Zoom out", () => this.zoomBy(1 / 1.5)),
      button("Fit", "Show the whole graph", () => this.fit()),
    );
    pane.querySelector(".heading").append(buttons);
    pane.append(this.canvas);
    this.listen();
    this.show([]);
    new ResizeObserver(() => this.paint()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.paint());
  }

  get width() {
    return this.canvas.clientWidth - STRIP;
  }

  get height() {
    return this.canvas.clientHeight;
  }

  show(boxes) {
    Object.assign(this, { boxes, selected: null }, layOut(boxes));
    this.repaint();
  }

  wholeZoom() {
    const { left, right, bottom } = this.bounds;
    const room = (pixels) => Math.max(1, pixels - 2 * MARGIN);
    return Math.min(1.2, room(this.width) / (right - left), room(this.height) / bottom);
  }

  fit() {
    this.moveTo((this.bounds.left + this.bounds.right) / 2, this.bounds.bottom / 2, this.wholeZoom());
  }

  // The whole graph if it can be read, and else its top.
  home() {
    if (this.wholeZoom() >= 0.6) return this.fit();
    this.moveTo(0, (this.height / 2 - MARGIN) / 0.85, 0.85);
  }

  goTo(box) {
    this.selected = box;
    if (box) this.moveTo(box.x, box.y, Math.max(this.zoom, 0.85));
    this.repaint();
  }

  moveTo(x, y, zoom = this.zoom) {
    this.x = Math.min(Math.max(x, this.bounds.left), this.bounds.right);
    this.y = Math.min(Math.max(y, 0), this.bounds.bottom);
    this.zoom = zoom;
    this.repaint();
  }

  panBy(dx, dy) {
    this.moveTo(this.x + dx / this.zoom, this.y + dy / this.zoom);
  }

  // The point `fixed` stays where it is on the screen.
  zoomBy(factor, fixed = this) {
    const zoom = Math.min(4, Math.max(this.wholeZoom() / 2, this.zoom * factor));
    const kept = this.zoom / zoom;
    this.moveTo(fixed.x + (this.x - fixed.x) * kept, fixed.y + (this.y - fixed.y) * kept, zoom);
  }

  pointOf(event) {
    return {
      x: this.x + (event.offsetX - this.width / 2) / this.zoom,
      y: this.y + (event.offsetY - this.height / 2) / this.zoom,
    };
  }

  // Discs are painted last, and from afar they cover their neighbours. So the nearest of them wins.
  boxAt({ x, y }) {
    const distance = (b) => Math.hypot(x - b.x, y - b.y);
    const discs = this.boxes.filter((b) => "weight" in b && distance(b) <= paintedRadius(b, this.zoom));
    const hit = (b) => Math.abs(x - b.x) <= b.width / 2 && Math.abs(y - b.y) <= b.height / 2;
    return discs.sort((a, b) => distance(a) - distance(b))[0] ?? this.boxes.find(hit) ?? null;
  }

  listen() {
    const { canvas } = this;
    let drag = null;
    const scrub = (event) => this.moveTo(this.x, (event.offsetY / this.height) * this.bounds.bottom);
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      const inStrip = this.hasStrip && event.offsetX > this.width;
      drag = { x: event.clientX, y: event.clientY, far: 0, inStrip };
      if (drag.inStrip) scrub(event);
    };
    canvas.onpointermove = (event) => {
      if (!drag) return;
      if (drag.inStrip) return scrub(event);
      const [dx, dy] = [drag.x - event.clientX, drag.y - event.clientY];
      Object.assign(drag, { x: event.clientX, y: event.clientY, far: drag.far + Math.hypot(dx, dy) });
      this.panBy(dx, dy);
    };
    canvas.onpointerup = (event) => {
      if (drag && !drag.inStrip && drag.far < 4) {
        this.selected = this.boxAt(this.pointOf(event));
        this.onSelect(this.selected);
        this.repaint();
      }
      drag = null;
    };
    canvas.onpointercancel = () => (drag = null);
    canvas.onwheel = (event) => {
      event.preventDefault();
      const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 20;
      if (!event.ctrlKey && !event.metaKey) return this.panBy(unit * event.deltaX, unit * event.deltaY);
      const turn = Math.max(-30, Math.min(30, unit * event.deltaY));
      this.zoomBy(Math.exp(-turn / 100), this.pointOf(event));
    };
    canvas.onkeydown = (event) => {
      const action = {
        ArrowUp: () => this.panBy(0, -80),
        ArrowDown: () => this.panBy(0, 80),
        ArrowLeft: () => this.panBy(-80, 0),
        ArrowRight: () => this.panBy(80, 0),
        PageUp: () => this.panBy(0, -0.9 * this.height),
        PageDown: () => this.panBy(0, 0.9 * this.height),
        "+": () => this.zoomBy(1.5),
        "-": () => this.zoomBy(1 / 1.5),
      }[event.key];
      if (!action || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      action();
    };
  }

  repaint() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.paint();
    });
  }

  paint() {
    const { canvas, zoom, width, height } = this;
    if (height === 0) return;
    const pixels = [canvas.clientWidth, height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) [canvas.width, canvas.height] = pixels;
    const pen = canvas.getContext("2d");
    pen.resetTransform();
    pen.clearRect(0, 0, ...pixels);
    const colors = themeColors();
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.save();
    pen.translate(width / 2 - this.x * zoom, height / 2 - this.y * zoom);
    pen.scale(zoom, zoom);
    pen.textBaseline = "middle";
    const top = this.y - height / 2 / zoom;
    const bottom = this.y + height / 2 / zoom;
    const inSight = this.boxes.filter((box) => box.y + box.height > top && box.y - box.height < bottom);
    for (const box of inSight.filter((each) => each.scope)) paintScope(pen, box, colors);
    this.paintArrows(pen, colors, top, bottom);
    for (const box of inSight.sort((a, b) => ("weight" in a) - ("weight" in b))) {
      const [selected, found] = [box === this.selected, this.found.has(box)];
      box.paint(pen, box, { colors, zoom, selected, found });
    }
    pen.restore();
    this.hasStrip = top > 0 || bottom < this.bounds.bottom - GAP_Y;
    if (this.hasStrip) this.paintStrip(pen, colors, top, bottom);
  }

  paintArrows(pen, colors, top, bottom) {
    const plain = new Path2D();
    const marked = new Path2D();
    const bend = (path, x0, y0, x1, y1) =>
      path.bezierCurveTo(x0, (y0 + y1) / 2, x1, (y0 + y1) / 2, x1, y1);
    const reach = (box) => ("weight" in box ? 0 : box.height / 2);
    for (const to of this.boxes) {
      if (to.y < top) continue;
      for (const from of to.reads.map((id) => this.boxes[id])) {
        if (from.y > bottom) continue;
        const path = from === this.selected || to === this.selected ? marked : plain;
        let [x, y] = [from.x, this.rows[from.row].bottom];
        path.moveTo(x, from.y + reach(from));
        path.lineTo(x, y);
        if (to.row > from.row + 1) {
          bend(path, x, y, from.lane, this.rows[from.row + 1].top);
          [x, y] = [from.lane, this.rows[to.row - 1].bottom];
          path.lineTo(x, y);
        }
        bend(path, x, y, to.x, this.rows[to.row].top);
        path.lineTo(to.x, to.y - reach(to));
      }
    }
    // `links` are further arrows, which may point upwards. They show only for the selection.
    for (const other of this.selected?.links ?? []) {
      marked.moveTo(other.x, other.y);
      marked.lineTo(this.selected.x, this.selected.y);
    }
    for (const [path, color, width] of [[plain, colors.edge, 1.2], [marked, colors.accent, 2]]) {
      pen.strokeStyle = color;
      pen.lineWidth = Math.max(width, 0.6 / this.zoom);
      pen.stroke(path);
    }
  }

  paintStrip(pen, colors, top, bottom) {
    const scale = this.height / this.bounds.bottom;
    const fill = (color, x, y, width, height) => {
      pen.fillStyle = color;
      pen.fillRect(this.width + x, y, width, height);
    };
    fill(colors.card, 0, 0, STRIP, this.height);
    fill(colors.tint, 0, top * scale, STRIP, Math.max(4, (bottom - top) * scale));
    fill(colors.line, 0, 0, 1, this.height);
    for (const box of this.boxes) {
      const y = box.y * scale - 1;
      if ("weight" in box && !box.isConstant) fill(colors.transpose, 4, y, 4 + 28 * box.weight, 2);
      if (this.found.has(box)) fill(colors.ink, STRIP - 7, y, 5, 2);
    }
    if (this.selected) fill(colors.accent, 0, this.selected.y * scale - 1, STRIP, 2);
  }
}
