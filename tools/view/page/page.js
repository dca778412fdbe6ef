// Fills the page from its data. Names come from the model, so they only ever become text nodes.

const $ = (selector) => document.querySelector(selector);
const data = JSON.parse($("#data").textContent);
const { report } = data;
const LONGEST_LIST = 2000;

const count = (number) => number.toLocaleString("en-US");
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
  if (report.optimal) {
    figure("In the e-graph", "optimal", "good");
  } else {
    figure(`Reached the limit on ${report.stopped_by.join(", ")}`, "not proved optimal");
    figure("Lower bound", count(report.lower_bound));
    if (report.fastest_growing_rule) figure("Made the most nodes", report.fastest_growing_rule);
  }
  figure("E-nodes", count(report.egraph.nodes));
}

// The two graphs, and the list beside them.

const sides = ["before", "after"];
const views = {};
const isLiveTranspose = (box) => box.kind === "transpose" && !box.isConstant;

function showDetails(box) {
  const pairs = box && [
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
  showFacts($("#details"), pairs ?? []);
}

// The same node on the other side, or else the counterpart of the nearest box before it.
function counterpart(side, box) {
  const others = data[sides.find((each) => each !== side)];
  for (let at = box, steps = 0; at && steps < 20; at = data[side][at.reads[0]], ++steps) {
    const like = others.filter((other) => other.label === at.label && other.part === at.part);
    const twin =
      like.find((other) => at.name && other.name === at.name) ??
      like.find((other) => at.tensor && other.tensor.replace(/_moved$/, "") === at.tensor.replace(/_moved$/, ""));
    if (!twin) continue;
    const renamed = at === box ? twin : nextLike(twin, box.label);
    return { twin: renamed ?? twin, exact: renamed !== undefined };
  }
  return {};
}

// The one op called `label` that reads `box`, directly or through transposes and reshapes.
function nextLike(box, label) {
  const near = new Set(box.readers);
  for (const each of near) {
    if (each.label === "Transpose" || each.label === "Reshape") each.readers.forEach((next) => near.add(next));
  }
  const like = [...near].filter((each) => each.kind === "op" && each.label === label);
  return like.length === 1 ? like[0] : undefined;
}

function select(side, box) {
  showDetails(box);
  const other = views[sides.find((each) => each !== side)];
  const { twin, exact } = counterpart(side, box);
  other.goTo(twin);
  if (!exact) other.selected = null;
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
    $("#list [aria-current]")?.removeAttribute("aria-current");
    button.setAttribute("aria-current", "true");
    views[side].goTo(box);
    select(side, box);
  };
  const button = element("button", { onclick, className: box.kind }, ...lines);
  return element("li", {}, button);
}

function showList(title, entries, item) {
  const more = entries.length > LONGEST_LIST ? `; the first ${count(LONGEST_LIST)}` : "";
  $("#list-title").textContent = title + more;
  $("#list").replaceChildren(...entries.slice(0, LONGEST_LIST).map(item));
}

function listRemaining() {
  const left = data.after.filter((box) => box.reason).sort((a, b) => b.bytes - a.bytes);
  const title = left.length > 0 ? `${counted(left.length, "transpose")} left, and why` : "No transpose is left";
  showList(title, left, (box) =>
    listItem(
      "after",
      box,
      element("b", {}, box.size),
      `${box.reason.type} by ${box.perm}`,
      element("small", {}, `one order suits ${box.reason.producer},`),
      element("small", {}, `another suits ${box.reason.consumer}`),
    ),
  );
}

function search() {
  const wanted = $("#search").value.trim().toLowerCase();
  const matches = (box) =>
    [box.label, box.name, box.tensor, box.type].some((text) => text.toLowerCase().includes(wanted));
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

function setUpGraphs() {
  const most = sides.flatMap((side) => data[side]).reduce((n, box) => Math.max(n, box.bytes ?? 0), 1);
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
    views[side].show(boxes);
    views[side].home();
  }
  $("#search").oninput = search;
  $("#search").onkeydown = (event) => {
    if (event.key !== "Enter") return;
    const next = $("#list [aria-current]")?.parentElement.nextElementSibling ?? $("#list li");
    next?.firstElementChild.click();
    next?.scrollIntoView({ block: "nearest" });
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
  $("#classes small").textContent = `${counted(nodes, "e-node")} in ${counted(classes, "class", "classes")}`;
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
  views.classes.home();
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
  showIteration(0);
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
