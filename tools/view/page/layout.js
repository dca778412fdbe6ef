// Places a graph in rows, top to bottom. A box has `width`, `height`, `part` and `reads`, the
// indexes of earlier boxes; it gets `x` and `y`, its centre.

const GAP_X = 18;
const GAP_Y = 20;
const LANE = 11;

// The main flow starts as early as it can. What only feeds it, such as weights being dequantised,
// comes just before its first reader. Each part lies below the one before.
function assignRows(boxes) {
  let floor = 0;
  let last = -1;
  boxes.forEach((box, id) => {
    if (id > 0 && box.part !== boxes[id - 1].part) floor = last + 2;
    box.readers = [];
    box.row = floor;
    box.feeds = !box.isSource;
    for (const read of box.reads) {
      boxes[read].readers.push(box);
      box.row = Math.max(box.row, boxes[read].row + 1);
      box.feeds &&= boxes[read].feeds;
    }
    last = Math.max(last, box.row);
  });
  const rows = Array.from({ length: last + 1 }, () => ({ boxes: [], left: 0, right: 0 }));
  for (const box of [...boxes].reverse()) {
    box.feeds &&= box.readers.length > 0;
    if (box.readers.length > 0 && (box.feeds || box.reads.length === 0)) {
      box.row = box.readers.reduce((row, reader) => Math.min(row, reader.row), Infinity) - 1;
    }
  }
  for (const box of boxes) rows[box.row].boxes.push(box);
  return rows;
}

function mean(numbers) {
  return numbers.reduce((sum, each) => sum + each, 0) / Math.max(1, numbers.length);
}

// Moves boxes as little as it can from their `x` so that none overlap: those that collide become a
// block, which sits at the mean of their wishes.
function spread(boxes) {
  const blocks = [];
  const start = (block) => block.wishes / block.boxes.length;
  for (const box of boxes.sort((a, b) => a.x - b.x)) {
    let block = { boxes: [box], wishes: box.x - box.width / 2, width: box.width + GAP_X };
    while (blocks.length > 0 && start(blocks.at(-1)) + blocks.at(-1).width > start(block)) {
      const earlier = blocks.pop();
      earlier.wishes += block.wishes - earlier.width * block.boxes.length;
      earlier.width += block.width;
      for (const each of block.boxes) earlier.boxes.push(each);
      block = earlier;
    }
    blocks.push(block);
  }
  for (const block of blocks) {
    let x = start(block);
    for (const box of block.boxes) {
      box.x = x + box.width / 2;
      x += box.width + GAP_X;
    }
  }
}

function widen(row, left, right) {
  if (!row.used) Object.assign(row, { left, right, used: true });
  row.left = Math.min(row.left, left);
  row.right = Math.max(row.right, right);
}

function placeAcross(boxes, rows) {
  const occupy = (row, box) => widen(row, box.x - box.width / 2, box.x + box.width / 2);
  rows.forEach((row, r) => {
    const flow = row.boxes.filter((box) => !box.feeds);
    for (const box of flow) {
      const above = box.reads.map((id) => boxes[id]).filter((b) => !b.feeds && b.row === r - 1);
      // A row of one returns to the middle, so a long chain does not drift.
      box.x = flow.length === 1 ? 0 : mean(above.map((each) => each.x));
    }
    spread(flow);
    for (const box of flow) occupy(row, box);
  });
  for (const row of [...rows].reverse()) {
    for (const box of row.boxes.filter((each) => each.feeds)) {
      box.x = mean(box.readers.filter((each) => each.row === box.row + 1).map((each) => each.x));
      const reach = box.width / 2 + GAP_X;
      if (row.used && box.x > row.left - reach && box.x < row.right + reach) {
        box.x = box.x - row.left < row.right - box.x - 1 ? row.left - reach : row.right + reach;
      }
      occupy(row, box);
    }
  }
}

// An arrow that skips rows runs down a lane, which all arrows from one box share. Short lanes are
// laid first, so long ones nest around them.
function assignLanes(boxes, rows) {
  const end = (box) => box.readers.reduce((row, reader) => Math.max(row, reader.row), 0);
  const long = boxes.map((box) => [box, end(box) - box.row - 1]).filter(([, span]) => span > 0);
  let budget = 2e7; // Past this many steps, lanes go straight down, through whatever is there.
  for (const [box, span] of long.sort((a, b) => a[1] - b[1])) {
    box.lane = box.x;
    if ((budget -= span) < 0) continue;
    const passed = rows.slice(box.row + 1, box.row + 1 + span).filter((row) => row.used);
    const blocks = (other) => Math.abs(other.x - box.x) < other.width / 2 + LANE / 2;
    const taken = (row) => row.boxes.some(blocks) || row.lanes?.has(box.x);
    if (passed.some(taken)) {
      const left = passed.reduce((x, row) => Math.min(x, row.left), Infinity) - LANE;
      const right = passed.reduce((x, row) => Math.max(x, row.right), -Infinity) + LANE;
      box.lane = box.x - left <= right - box.x ? left : right;
    }
    for (const row of passed) {
      widen(row, box.lane, box.lane);
      (row.lanes ??= new Set()).add(box.lane);
    }
  }
}

// Returns the rows, each with its `top` and `bottom`, and the bounds of the whole.
function layOut(boxes) {
  const rows = assignRows(boxes);
  placeAcross(boxes, rows);
  assignLanes(boxes, rows);
  const bounds = { left: 0, right: 0, bottom: 0 };
  for (const row of rows) {
    row.top = bounds.bottom;
    row.bottom = row.top + row.boxes.reduce((most, box) => Math.max(most, box.height), 0);
    for (const box of row.boxes) box.y = (row.top + row.bottom) / 2;
    bounds.bottom = row.bottom + GAP_Y;
    bounds.left = Math.min(bounds.left, row.left);
    bounds.right = Math.max(bounds.right, row.right);
  }
  return { rows, bounds };
}
