"""--html in headless Chromium, --dot in Graphviz, and --egraph-json back in `untwist extract`."""

import json
import shutil
import subprocess
from xml.etree import ElementTree

import onnx
import pytest
from conftest import ROOT
from playwright.sync_api import expect, sync_playwright

NASTY = '</script><b>"x'
# What else could end a string, a comment, a script or one of the page's own slots.
NAMES = [NASTY, "<!--<script>", "{{data}}{{page.js}}", "a\\N&amp;\\", "名\u2028前'`${x}`"]

# Two transposes cancel across the Relu. Two stay, and move 96 and 24,000 bytes.
GRAPH = """
x: f32[2,3,4]
big: f32[20,300]
r = Relu(Transpose(x, perm=[0,2,1]))
y = Transpose(r, perm=[0,2,1])
small = Transpose(x, perm=[2,1,0])
large = Transpose(big, perm=[1,0])
output y, small, large
"""

BRANCH = """
x: f32[1,2,3,3]
flag: bool[]
c = Conv(x, f32[2,2,2,2] random)
y = If(flag, then_branch={ a = Neg(c); output a }, else_branch={ b = Abs(c); output b })
"""

# Whether anything in the middle of a pane has the colour of a transpose.
SHOWS_TRANSPOSE = """side => {
  const view = views[side];
  view.paint();
  const pixel = view.canvas.getContext("2d").getImageData(view.width / 2, view.height / 2, 1, 1);
  return pixel.data.join() === "232,89,12,255";
}"""


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    assert program, "run scripts/install-packages chromium graphviz"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def write(untwist, tmp_path):
    """Optimise a text graph or a model with one of the flags, and give the file."""

    def run(flag, model, *words):
        if isinstance(model, str):
            (tmp_path / "graph.utg").write_text(model)
            model = tmp_path / "graph.utg"
        path = tmp_path / f"picture.{flag}"
        untwist("optimize", model, f"--{flag}", path, *words)
        return path

    return run


@pytest.fixture
def show(browser, write):
    """Open a model's page. It must raise no error, and ask for nothing but itself."""
    context = browser.new_context(offline=True, viewport={"width": 1400, "height": 800})
    page = context.new_page()
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on(
        "request", lambda request: request.url.endswith("/picture.html") or faults.append(request)
    )

    def run(model, *words):
        page.goto(write("html", model, *words).as_uri())
        return page

    yield run
    context.close()
    assert faults == []


def named_model(folder, name):
    """The name is on an input, on an op that stays and on a transpose that stays."""
    make = onnx.helper
    nodes = [
        make.make_node("Softplus", [name], ["t"], name=name),
        make.make_node("Transpose", ["t"], ["y"], name=name + "2"),
    ]
    ends = [
        [make.make_tensor_value_info(each, onnx.TensorProto.FLOAT, sizes)]
        for each, sizes in [(name, [2, 3]), ("y", [3, 2])]
    ]
    model = make.make_model(
        make.make_graph(nodes, "g", *ends), opset_imports=[make.make_opsetid("", 18)]
    )
    onnx.save(model, folder / "<b>.onnx")
    return folder / "<b>.onnx"


def dot_texts(path):
    svg = subprocess.run(["dot", "-Tsvg", path], capture_output=True, check=True)
    assert svg.stderr == b""
    return [each.text for each in ElementTree.fromstring(svg.stdout).findall(".//{*}text")]


def test_transposes_are_sized_and_each_one_left_has_its_reason(show):
    page = show(GRAPH)
    expect(page.locator("#figures")).to_contain_text("4 → 2")
    items = page.locator("#list button")
    expect(items).to_contain_text(["23.4 KiB", "96 B"])
    expect(items.first).to_contain_text("input 'big'")
    expect(items.first).to_contain_text("output 'large'")
    radii = page.evaluate("data.after.filter(b => b.perm).map(b => [b.bytes, radius(b)])")
    assert dict(radii)[24000] > 2 * dict(radii)[96]
    assert not page.evaluate(SHOWS_TRANSPOSE, "after")
    items.first.click()
    assert page.evaluate(SHOWS_TRANSPOSE, "after")
    expect(page.locator("#details")).to_contain_text("f32[300,20]")


def click(page, side, condition):
    """Click the centre of the first box that meets a condition on `box`."""
    x, y = page.evaluate(f"""() => {{
      const view = views.{side}, box = data.{side}.find((box) => {condition});
      return [view.width / 2 + (box.x - view.x) * view.zoom,
              view.height / 2 + (box.y - view.y) * view.zoom];
    }}""")
    page.click(f"#{side} canvas", position={"x": x, "y": y})


def chain(count):
    """A long graph whose transposes all stay."""
    lines = ["v0: f32[4,4]"]
    for k in range(count):
        lines.append(f"v{k + 1} = Det(Expand(Transpose(v{k}), [4,4,4,4]))")
    return "\n".join(lines)


def test_a_click_selects_a_node_on_both_sides(show):
    page = show(GRAPH)
    click(page, "before", "box.label === 'Relu'")
    expect(page.locator("#details")).to_contain_text("f32[2,4,3]")
    expect(page.locator("#details")).not_to_contain_text("counterpart")
    assert page.evaluate("views.after.selected.type") == "f32[2,3,4]"


def test_counterparts_are_the_optimisers_own(show):
    page = show(ROOT / "examples" / "keras_style.utg")
    page.locator("#before").get_by_text("Fit").click()
    click(page, "before", "box.label === 'Add' && box.reads.length === 2")
    assert page.evaluate("[views.after.selected.label, views.after.selected.reads.length]") == [
        "Add",
        2,
    ]
    assert page.evaluate(
        "data.before.every((box) => box.kind === 'transpose' || box.twin?.label === box.label)"
    )

    page = show("a: f32[3,2]\nb: f32[3,4]\ny = MatMul(Transpose(a), b)", "-b", "onnx-fewest")
    click(page, "before", "box.label === 'MatMul'")
    assert page.evaluate("views.after.selected.label") == "Gemm"
    click(page, "before", "box.label === 'Transpose'")
    assert page.evaluate("views.after.selected") is None
    expect(page.locator("#details")).to_contain_text("the optimiser removed it")


@pytest.mark.parametrize("width", [360, 480, 790, 820])
def test_a_narrow_window_hides_nothing(show, width):
    page = show(GRAPH)
    page.set_viewport_size({"width": width, "height": 700})
    page.locator("#list button").first.click()

    def box(selector):
        return page.locator(selector).bounding_box()

    for side in ["#before", "#after"]:
        title, buttons = box(f"{side} h2"), box(f"{side} .zoom")
        assert (
            title["x"] + title["width"] <= buttons["x"]
            or title["y"] + title["height"] <= buttons["y"]
        )
        assert box(f"{side} canvas")["height"] > 150
    assert (box("#after")["y"] > box("#before")["y"]) == (width <= 800)
    assert box("#details")["width"] > 240
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_list_follows_the_selection_and_keeps_it_in_sight(show):
    page = show(chain(30))
    entries = page.locator("#list button")
    current = "listed.get(views.after.selected) === document.querySelector('#list [aria-current]')"
    in_sight = """() => {
      const [entry, list] = ["#list [aria-current]", "#list"]
        .map((each) => $(each).getBoundingClientRect());
      return entry.top >= list.top - 1 && entry.bottom <= list.bottom + 1;
    }"""
    entries.nth(7).click()
    assert page.evaluate(in_sight)
    for _ in range(3):
        page.locator("#after").get_by_text("Next transpose").click()
        assert page.evaluate(current)
        assert page.evaluate(in_sight)
    expect(entries.nth(7)).not_to_have_attribute("aria-current", "true")
    click(page, "after", "box.row === views.after.selected.row + 1")
    expect(page.locator("#list [aria-current]")).to_have_count(0)


def test_a_disc_can_be_clicked_from_afar(show):
    page = show(chain(150))
    page.locator("#after").get_by_text("Fit").click()
    for k in [20, 75, 140]:
        disc = f"data.after.filter((each) => each.perm)[{k}]"
        click(page, "after", f"box === {disc}")
        assert page.evaluate(f"views.after.selected === {disc}")


@pytest.mark.parametrize("text", ["[2 1 0]", "2,1,0", "suits output 'small'", "96 B"])
def test_search_finds_what_the_page_shows(show, text):
    page = show(GRAPH)
    page.fill("#search", text)
    assert page.evaluate("[...views.after.found].some((box) => box.tensor === 'small' && box.perm)")
    assert page.evaluate("![...views.after.found].some((box) => box.tensor === 'large')")


def test_bodies_stand_out_and_other_counts_are_explained(show):
    page = show(GRAPH)
    page.click("[data-tab=egraph]")
    expect(page.locator(".remark")).to_have_count(0)

    page = show(BRANCH, "--backend", "nhwc")
    expect(page.locator("#before .remark")).to_contain_text("3 transposes drawn. The header has 2")
    expect(page.locator("#graphs .legend")).to_contain_text("in a body")
    ground = """(label) => {
      const view = views.after, box = data.after.find((each) => each.label === label);
      view.moveTo(box.x + box.width / 2 + 4, box.y, 1);
      view.paint();
      const pen = view.canvas.getContext("2d");
      return pen.getImageData(view.width / 2, view.height / 2, 1, 1).data.join();
    }"""
    page.evaluate("views.after.bounds.right += 10")
    assert page.evaluate(ground, "Neg") == "233,221,255,255" != page.evaluate(ground, "If")
    assert page.evaluate("data.after.filter((box) => box.scope).every((box) => box.twin.scope)")
    page.click("[data-tab=egraph]")
    expect(page.locator("#classes .remark")).to_contain_text("of bodies")


def test_a_step_of_the_egraph_keeps_the_zoom(show):
    page = show(GRAPH)
    page.click("[data-tab=egraph]")
    page.locator("#classes").get_by_title("Zoom in").click()
    zoom = page.evaluate("views.classes.zoom")
    page.locator("#iteration").press("ArrowRight")
    expect(page.locator("#iteration-title")).to_contain_text("Iteration 1")
    assert page.evaluate("views.classes.zoom") == zoom


def test_next_transpose_goes_round(show):
    page = show(GRAPH)
    visited = []
    for _ in range(5):
        page.locator("#before").get_by_text("Next transpose").click()
        visited.append(page.evaluate("data.before.indexOf(views.before.selected)"))
    assert len(set(visited)) == 4
    assert visited[0] == visited[4]


def test_the_egraph_by_iteration_and_the_profile(show, tmp_path):
    page = show(GRAPH, "--report", tmp_path / "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    members = "views.classes.boxes.flatMap((box) => box.members)"
    page.click("[data-tab=egraph]")
    assert page.evaluate(f"{members}.length") == 7
    page.locator("#iteration").press("ArrowRight")
    expect(page.locator("#fired")).to_contain_text("fold-end")
    assert page.evaluate(f"{members}.some((each) => each.isNew)")
    page.locator("#iteration").press("End")
    assert page.evaluate(f"{members}.length") == report["egraph"]["nodes"]
    assert page.evaluate(f"{members}.filter((each) => each.isChosen && each.isPermute).length") == 2

    page.click("[data-tab=rules]")
    rows = [row.split() for row in page.locator("#rules tbody tr").all_inner_texts()]
    assert sorted((row[0], int(row[1]), int(row[2])) for row in rows) == sorted(
        (rule["name"], rule["matches"], rule["new_nodes"]) for rule in report["rules"]
    )


def test_a_limit_is_named(show):
    page = show(GRAPH, "--node-limit", 8)
    expect(page.locator("#figures")).to_contain_text("Reached the limit on nodes")


def test_a_model_of_1500_nodes(show):
    lines = ["v0: f32[1,6,7,3]", "w: f32[3,3,1,1] = [1,2,3,4,5,6,7,8,9]"]
    for k in range(250):
        lines.append(f"c{k} = Conv(Transpose(v{k}, perm=[0,3,1,2]), w)")
        lines.append(f"v{k + 1} = Add(v{k}, Relu(Sigmoid(Transpose(c{k}, perm=[0,2,3,1]))))")
    page = show("\n".join(lines))
    expect(page.locator("#before small")).to_contain_text("1,500 nodes")
    overlaps = """views.before.rows.filter(({boxes}) => boxes.some((a) => boxes.some(
      (b) => a !== b && Math.abs(a.x - b.x) < (a.width + b.width) / 2))).length"""
    assert page.evaluate(overlaps) == 0
    # It opens at a size that can be read, and a frame paints only what is in sight.
    assert page.evaluate("views.before.zoom") > 0.6
    painted = """() => {
      let count = 0;
      for (const box of data.before) box.paint = () => ++count;
      views.before.paint();
      return count;
    }"""
    assert 5 < page.evaluate(painted) < 50
    page.keyboard.press("/")
    page.keyboard.type("c217")
    page.keyboard.press("Enter")
    for side in ["before", "after"]:
        assert page.evaluate(f"views.{side}.selected.tensor") == "c217"
        assert page.evaluate(f"views.{side}.selected.y === views.{side}.y")
    page.click("[data-tab=egraph]")
    expect(page.locator("#classes .note")).to_contain_text("--egraph-json")


@pytest.mark.parametrize(
    "graph",
    [
        "x: f32[2]\noutput x",
        "x: f32[0,N,?]\ny = Transpose(x)",
        "input x\ny = Transpose(Relu(x))",
    ],
)
def test_odd_graphs_are_drawn(show, write, graph):
    page = show(graph)
    for tab in ["egraph", "rules", "graphs"]:
        page.click(f"[data-tab={tab}]")
    assert page.evaluate("data.after.every((box) => isFinite(box.x + box.y))")
    assert dot_texts(write("dot", graph)).count("x") >= 2


@pytest.mark.parametrize("name", NAMES)
def test_a_name_stays_text(show, write, tmp_path, name):
    model = named_model(tmp_path, name)
    page = show(model)
    assert page.text_content("#model") == "<b>.onnx"
    assert name in page.text_content("#list")
    page.click("#list button")
    assert name + "2" in page.locator("#details dd").all_text_contents()
    page.fill("#search", name)
    assert name in page.locator("#list small").all_text_contents()
    page.click("[data-tab=egraph]")
    assert page.evaluate("views.classes.boxes[0].members[0].text") == name
    assert page.locator("script").count() == 2
    assert page.locator("b:not(#list button > b)").count() == 0

    assert dot_texts(write("dot", model)).count(name) == 4
    nodes = json.loads(write("egraph-json", model).read_text())["nodes"]
    assert name in [node["op"] for node in nodes.values()]


def test_dot_has_both_graphs(write):
    texts = dot_texts(write("dot", GRAPH))
    assert (texts.count("Transpose"), texts.count("Relu")) == (4 + 2, 2)
    assert "[1 0], 23.4 KiB" in texts
    assert "after input 'big'" in texts


def test_the_exported_egraph_extracts_to_the_same_count(untwist, write):
    path = write("egraph-json", GRAPH)
    egraph = json.loads(path.read_text())
    for node in egraph["nodes"].values():
        assert all(child in egraph["nodes"] for child in node.get("children", []))
    assert json.loads(untwist("extract", path).stdout)["cost"] == 2


def test_pictures_do_not_change_the_result(untwist, write, tmp_path):
    results = set()
    for flag in ["report", "html", "dot", "egraph-json"]:
        write(flag, GRAPH, "-o", tmp_path / "out.onnx")
        results.add((tmp_path / "out.onnx").read_bytes())
    assert len(results) == 1


def test_a_picture_can_go_to_standard_output(untwist, write, tmp_path):
    expected = write("dot", GRAPH).read_text()
    assert untwist("optimize", tmp_path / "graph.utg", "--dot", "/dev/stdout").stdout == expected
