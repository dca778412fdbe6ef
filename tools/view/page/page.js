// Fills the page from its data. Names come from the model, so they only ever become text nodes.

const $ = (selector) => document.querySelector(selector);
const data = JSON.parse($("#data").textContent);
const { report } = data;
const LONGEST_LIST = 2000;

const count = (number) => number.toLocaleString("en-US");
const amount = (cost) => (cost < 1000 ? String(Number(cost.toPrecision(4))) : count(Math.round(cost)));
const withUnit = (cost) => `${amount(cost)} ${data.report.unit}`.trim();
const counted = (number, one, many = one + "s") => `${count(number)} ${number === 1 ? one : many}`;

// Shows the pairs that have a value.
function showFacts(list, pairs) {
  list.hidden = pairs.length === 0;
  list.replaceChildren();
  for (const [name, value] of pairs) {
    if (value) list.append(element("dt", {}, name), element("dd", {}, value));
  }
}

function fillHeader() {
  document.title = `${data.model} · untwist`;
  $("#model").textContent = data.model;
  $("#subtitle").textContent = `untwist · backend ${report.backend} · objective ${report.objective}`;
  const figure = (name, value, className = "") =>
    $("#figures").append(element("div", {}, element("dt", {}, name), element("dd", { className }, value)));
  figure("Transposes", `${count(report.before.transposes)} → ${count(report.after.transposes)}`);
  figure("Bytes moved", data.sizes.join(" → "));
  if ("cost" in report.before) {
    figure("Estimate", `${amount(report.before.cost)} → ${withUnit(report.after.cost)}`);
  }
  if (report.optimal) {
    figure("In the e-graph", "optimal", "good");
  } else {
    figure(`Reached the limit on ${report.stopped_by.join(", ")}`, "not proved optimal");
    figure("Lower bound", count(report.lower_bound));
    if (report.fastest_growing_rule) figure("Made the most nodes", report.fastest_growing_rule);
  }
  figure("E-nodes at the end", count(report.egraph.nodes));
}

// The two graphs, and the list beside them.

const sides = ["before", "after"];
const views = {};
const isLiveTranspose = (box) => box.kind === "transpose" && !box.isConstant;

const otherSide = (side) => sides.find((each) => each !== side);
// The button of each box that the list shows.
const listed = new Map();

function factsOf(box) {
  return [
    [box.kind === "transpose" ? "op" : box.kind, box.label],
    ["name", box.name],
    ["in", box.scope],
    ["result", box.kind === "op" || box.kind === "transpose" ? box.tensor : ""],
    ["type", box.type],
    ["with", box.attributes],
    ["moves", box.size],
    ["left after", box.reason?.producer],
    ["and before", box.reason?.consumer],
    ...box.constants.map((constant) => ["constant", constant]),
  ];
}

function reasonLines({ reason, perm }) {
  if (!reason) return [];
  return [`${reason.type} by ${perm}`, `one order suits ${reason.producer},`, `another suits ${reason.consumer}`];
}

// The optimiser gives a node and the one that takes its place the same identity.
function findTwins() {
  const before = new Map(data.before.map((box) => [box.identity, box]));
  for (const box of data.after) {
    box.twin = before.get(box.identity);
    if (box.twin) box.twin.twin ??= box;
  }
}

// For a box with no twin, that of the nearest box before it shows the place.
function nearestTwin(side, box) {
  while (box && !box.twin) box = data[side][box.reads[0]];
  return box?.twin;
}

function select(side, box) {
  const absent = side === "before" ? "none: the optimiser removed it" : "none: the optimiser added it";
  showFacts($("#details"), box ? [["counterpart", box.twin ? "" : absent], ...factsOf(box)] : []);
  const other = views[otherSide(side)];
  other.goTo(nearestTwin(side, box));
  other.selected = box?.twin ?? null;
  // The details have taken their room by now, so the entry stays in sight.
  const entry = listed.get(box) ?? listed.get(box?.twin);
  $("#list [aria-current]")?.removeAttribute("aria-current");
  entry?.setAttribute("aria-current", "true");
  if (entry) reveal(entry, $("#list"));
}

// Scrolls the list alone. Where the panes are stacked, scrollIntoView() would move the page too.
function reveal(entry, list) {
  const [inner, outer] = [entry, list].map((each) => each.getBoundingClientRect());
  list.scrollTop += Math.min(inner.top - outer.top, Math.max(0, inner.bottom - outer.bottom));
}

function nextTranspose(side) {
  const view = views[side];
  const stops = data[side].filter(isLiveTranspose).sort((a, b) => a.y - b.y);
  const top = view.y - view.height / 2 / view.zoom;
  const at = stops.indexOf(view.selected);
  const box = (at >= 0 ? stops[at + 1] : stops.find((each) => each.y > top)) ?? stops[0];
  view.goTo(box);
  select(side, box);
}

function listItem(side, box, ...lines) {
  const onclick = () => {
    views[side].goTo(box);
    select(side, box);
  };
  const button = element("button", { onclick, className: box.kind }, ...lines);
  listed.set(box, button);
  return element("li", {}, button);
}

function showList(title, entries, item) {
  const more = entries.length > LONGEST_LIST ? `; the first ${count(LONGEST_LIST)}` : "";
  $("#list-title").textContent = title + more;
  listed.clear();
  $("#list").replaceChildren(...entries.slice(0, LONGEST_LIST).map(item));
}

function listRemaining() {
  const costOf = (box) => box.reason.cost ?? 0;
  const left = data.after.filter((box) => box.reason).sort((a, b) => costOf(b) - costOf(a) || b.bytes - a.bytes);
  const title = left.length > 0 ? `${counted(left.length, "transpose")} left, and why` : "No transpose is left";
  showList(title, left, (box) => {
    const [what, ...why] = reasonLines(box);
    const size = costOf(box) > 0 ? withUnit(costOf(box)) : box.size;
    return listItem("after", box, element("b", {}, size), what, ...why.map((line) => element("small", {}, line)));
  });
}

// Finds any text that the page shows of a box. "0,2,1" finds "[0 2 1]" too.
function search() {
  const plain = (text) => text.toLowerCase().replace(/[,\s]+/g, " ");
  const wanted = plain($("#search").value).trim();
  const texts = (box) => [...factsOf(box).map(([, value]) => value), box.tensor, box.perm, ...reasonLines(box)];
  const matches = (box) => texts(box).some((text) => text && plain(text).includes(wanted));
  const hits = [];
  for (const side of [...sides].reverse()) {
    views[side].found = new Set(wanted ? data[side].filter(matches) : []);
    views[side].repaint();
    for (const box of views[side].found) hits.push([side, box]);
  }
  if (!wanted) return listRemaining();
  showList(counted(hits.length, "match", "matches"), hits, ([side, box]) =>
    listItem(side, box, element("b", {}, box.label), side, element("small", {}, box.name || box.tensor)),
  );
}

function explainCount(side) {
  const drawn = data[side].filter((box) => box.kind === "transpose").length;
  const { transposes } = report[side];
  if (drawn === transposes) return;
  const reasons = [];
  if (side === "before") reasons.push("leaves out those that lowering put on stored weights");
  if (data[side].some((box) => box.part > 0)) reasons.push("counts a function's once for each call");
  const text = `${counted(drawn, "transpose")} drawn. The header has ${count(transposes)}: it ${reasons.join(", and ")}.`;
  $(`#${side} .heading`).append(element("p", { className: "remark" }, text));
}

function setUpGraphs() {
  const most = sides.flatMap((side) => data[side]).reduce((n, box) => Math.max(n, box.bytes ?? 0), 1);
  findTwins();
  for (const side of sides) {
    const boxes = data[side];
    for (const box of boxes) {
      box.isSource = box.kind === "input";
      sizeOp(box, box.bytes / most);
    }
    const nodes = boxes.filter((box) => box.kind === "op" || box.kind === "transpose");
    const lowered = side === "before" ? `lowered for ${report.backend} · ` : "";
    $(`#${side} small`).textContent = lowered + counted(nodes.length, "node");
    views[side] = new View($(`#${side}`), (box) => select(side, box));
    if (boxes.some(isLiveTranspose)) {
      const onclick = () => nextTranspose(side);
      $(`#${side} .zoom`).append(element("button", { onclick }, "Next transpose"));
    }
    explainCount(side);
    views[side].show(boxes);
    views[side].home();
  }
  $("#search").oninput = search;
  $("#search").onkeydown = (event) => {
    if (event.key !== "Enter") return;
    const next = $("#list [aria-current]")?.parentElement.nextElementSibling ?? $("#list li");
    next?.firstElementChild.click();
  };
  document.onkeydown = (event) => {
    if (event.key !== "/" || event.target === $("#search") || $("#graphs").hidden) return;
    event.preventDefault();
    $("#search").focus();
  };
  listRemaining();
}

// The e-graph, an iteration at a time.

// An e-graph has cycles, but the oldest nodes of its classes have none, so those give the layout.
function classBoxes(enodes) {
  const chosen = new Set(data.chosen);
  const places = new Map();
  const boxes = [];
  for (const enode of enodes) {
    if (!places.has(enode.class)) {
      const reads = enode.reads.filter((id) => places.has(id)).map((id) => places.get(id));
      const label = `c${enode.class} ${enode.type}`;
      places.set(enode.class, boxes.length);
      boxes.push({ label, reads, members: [], part: 0, isSource: boxes.length === 0 });
    }
    boxes[places.get(enode.class)].members.push({ ...enode, isChosen: chosen.has(enode.id) });
  }
  for (const box of boxes) {
    box.links = box.members.slice(1).flatMap((each) => each.reads.map((id) => boxes[places.get(id)]));
    sizeClass(box);
  }
  return boxes;
}

function showIteration(k) {
  const { nodes, classes, fired, enodes } = data.iterations[k];
  const last = data.iterations.length - 1;
  $("#iteration").value = k;
  $("#iteration-title").textContent = k === 0 ? "Before any rule" : `Iteration ${k} of ${last}`;
  $("#classes small").textContent =
    `${counted(nodes, "e-node")} in ${counted(classes, "class", "classes")} at this step`;
  $("#classes .note").textContent = enodes
    ? ""
    : `An e-graph is drawn for its first ${data.drawnIterations} iterations, while it has at most ` +
      `${data.drawnNodes} e-nodes. --egraph-json writes one of any size.`;
  $("#fired").replaceChildren(
    ...fired.map(([rule, merges]) => element("li", {}, rule, element("small", {}, count(merges)))),
  );
  for (const end of ["x1", "x2"]) $("#growth line").setAttribute(end, (300 * k) / Math.max(1, last));
  showFacts($("#members"), []);
  views.classes.show(classBoxes(enodes ?? []));
  if (enodes) views.classes.panBy(0, 0); // The zoom stays, and the place as far as the new graph reaches.
}

function setUpEgraph() {
  views.classes = new View($("#classes"), (box) => {
    const members = box?.members.map((each) => [each.isChosen ? "chosen" : "=", each.text]);
    showFacts($("#members"), box ? [["class", box.label], ...members] : []);
  });
  const sizes = data.iterations.map((each) => each.nodes);
  const most = Math.max(1, ...sizes);
  const step = 300 / Math.max(1, sizes.length - 1);
  const points = sizes.map((size, k) => `L${k * step},${90 - (82 * size) / most}`);
  $("#growth path").setAttribute("d", `M0,91 ${points.join(" ")} H300 V91 Z`);
  $("#iteration").max = sizes.length - 1;
  $("#iteration").oninput = (event) => showIteration(event.target.valueAsNumber);
  const { nodes } = report.egraph;
  if (sizes.at(-1) !== nodes) {
    const text =
      `This is the main graph's first search, with ${counted(sizes.at(-1), "e-node")} at its last step here. ` +
      `The header's ${count(nodes)} add up the final e-graphs of all searches: of bodies, of functions, ` +
      "for free boundaries, and of later rounds.";
    $("#classes .heading").append(element("p", { className: "remark" }, text));
  }
  showIteration(0);
  views.classes.home();
}

function setUpRules() {
  const columns = [
    ["matches", count],
    ["new_nodes", count],
    ["seconds", (seconds) => (1000 * seconds).toFixed(2)],
  ];
  for (const rule of [...report.rules].sort((a, b) => b.new_nodes - a.new_nodes || b.matches - a.matches)) {
    const row = element("tr", { className: rule.matches ? "" : "idle" }, element("td", {}, rule.name));
    for (const [key, format] of columns) {
      const most = report.rules.reduce((n, each) => Math.max(n, each[key]), 0);
      const bar = element("div");
      bar.style.width = `${most ? (100 * rule[key]) / most : 0}%`;
      row.append(element("td", { className: "number" }, format(rule[key])), element("td", { className: "bar" }, bar));
    }
    $("#rules tbody").append(row);
  }
}

// A tab is set up when it is first shown, since only then has it a size.
const setUps = { graphs: setUpGraphs, egraph: setUpEgraph, rules: setUpRules };

function showTab(name) {
  for (const tab of document.querySelectorAll("[role=tab]")) {
    tab.setAttribute("aria-selected", tab.dataset.tab === name);
    tab.onclick = () => showTab(tab.dataset.tab);
    $(`#${tab.dataset.tab}`).hidden = tab.dataset.tab !== name;
  }
  setUps[name]?.();
  delete setUps[name];
}

fillHeader();
showTab("graphs");
