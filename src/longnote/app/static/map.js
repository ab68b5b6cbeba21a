// Draws the map with BokehJS. Every action changes the address, and the server says whom that address selects.

const [dots, firstPicked] = ["dots", "picked"].map((id) => JSON.parse(document.getElementById(id).textContent));
const [form, area, pointed, panel] = ["asking", "plot", "pointed", "panel"].map((id) => document.getElementById(id));

const WHOLE = [-0.02, 1.02, -0.03, 1.03]; // left, right, bottom, top
const DRAWING = ["group", "outline", "layout", "window"]; // what changes in the address without a new page
const MOST_WHILE_MOVING = 2000;
const PAUSE = 250; // milliseconds
const MOST_RINGED = 300;
const MOST_CORNERS = 100;
const REACH = 10; // pixels

const everyRow = dots.id.map((_, row) => row);
const address = () => new URLSearchParams(location.search);
const written = (numbers) => numbers.map((number) => +number.toFixed(5)).join("_");

const xRange = new Bokeh.Range1d({ min_interval: 0.002, max_interval: 4 });
const yRange = new Bokeh.Range1d({ min_interval: 0.002, max_interval: 4 });
const tools = { move: new Bokeh.PanTool(), draw: new Bokeh.LassoSelectTool({ renderers: [] }) };
const wheel = new Bokeh.WheelZoomTool({ speed: 1 / 400 });
const plot = Bokeh.Plotting.figure({
  x_range: xRange,
  y_range: yRange,
  x_axis_type: null,
  y_axis_type: null,
  tools: [tools.move, tools.draw, wheel],
  active_drag: tools.move,
  active_scroll: wheel,
  toolbar_location: null,
  sizing_mode: "stretch_both",
  min_border: 0,
  outline_line_color: null,
  lod_threshold: null, // Bokeh's own thinning turns the dots grey
});

function addLayer(look) {
  const source = new Bokeh.ColumnDataSource({ data: { x: [], y: [], colour: [], marker: [] } });
  return plot.scatter({ x: { field: "x" }, y: { field: "y" }, source, line_color: null, ...look });
}

const faded = addLayer({ fill_color: "#dde2e7" });
const coloured = addLayer({ fill_color: { field: "colour" }, marker: { field: "marker" }, fill_alpha: 0.85 });
const outline = plot.patch({ x: [], y: [], fill_color: null, line_color: "#1d232a", line_width: 1.5, line_dash: "dashed" });
let selected = null; // rows, or null if no selection is made

// Only the dots in the window are drawn, and while it moves only some. Their order is random, so those are a sample.
function draw(most = Infinity) {
  const isInside = (row) =>
    dots.x[row] >= xRange.start && dots.x[row] <= xRange.end && dots.y[row] >= yRange.start && dots.y[row] <= yRange.end;
  const inside = everyRow.filter(isInside);
  const size = Math.min(Math.max(0.42 * Math.sqrt((area.clientWidth * area.clientHeight) / inside.length), 2.5), 10);
  const chosen = selected?.filter(isInside) ?? inside;
  const isRinged = selected !== null && chosen.length <= MOST_RINGED;
  fill(faded, selected ? inside.slice(0, most) : [], { size });
  fill(coloured, chosen.slice(0, most), { size: isRinged ? Math.max(size, 8) : size, line_color: isRinged ? "#1d232a" : null });
}

function fill(layer, rows, look) {
  const groups = rows.map((row) => dots.legend[dots.group[row]]);
  layer.data_source.data = {
    x: rows.map((row) => dots.x[row]),
    y: rows.map((row) => dots.y[row]),
    colour: groups.map((group) => group.colour),
    marker: groups.map((group) => group.marker),
  };
  layer.glyph.setv(look);
}

function show(picked) {
  selected = picked.rows;
  outline.data_source.data = { x: picked.outline.map(([x]) => x), y: picked.outline.map(([, y]) => y) };
  draw();
}

// The window

function setWindow([left, right, bottom, top]) {
  xRange.setv({ start: left, end: right });
  yRange.setv({ start: bottom, end: top });
}

function windowOfAddress() {
  const edges = (address().get("window") ?? "").split("_").map(Number);
  const isSound = edges.length === 4 && edges.every(Number.isFinite) && edges[0] < edges[1] && edges[2] < edges[3];
  return isSound ? edges : WHOLE;
}

let thinnedAt = 0;
let resting = null; // a timer, while the window moves
function onMove() {
  pointed.hidden = true;
  if (Date.now() - thinnedAt > PAUSE) {
    thinnedAt = Date.now();
    queueMicrotask(() => draw(MOST_WHILE_MOVING)); // once both ranges have changed
  }
  clearTimeout(resting);
  resting = setTimeout(() => {
    resting = null;
    keepWindow();
    draw();
  }, PAUSE);
}

function keepWindow() {
  const asked = address();
  asked.set("window", written([xRange.start, xRange.end, yRange.start, yRange.end]));
  if (asked.get("window") === written(WHOLE)) asked.delete("window");
  history.replaceState(null, "", `?${asked}`);
}

for (const button of document.querySelectorAll("[data-zoom]")) {
  const scaled = ({ start, end }) => [-1, 1].map((side) => (start + end + side * (end - start) * button.dataset.zoom) / 2);
  button.addEventListener("click", () => setWindow(button.dataset.zoom ? [xRange, yRange].flatMap(scaled) : WHOLE));
}

// The selection

let latestRequest;
async function follow() {
  const asked = address();
  asked.delete("window");
  const request = (latestRequest = fetch(`${area.dataset.selection}?${asked}`));
  const picked = await request.then((response) => response.json()).catch(() => null);
  if (request !== latestRequest) return;
  // The folder has changed or the server has stopped, so these dots may be of patients who are gone.
  if (picked?.version !== firstPicked.version) return location.reload();
  const scrolled = panel.querySelector(".groups").scrollTop;
  const focused = document.activeElement.closest(".groups button")?.value;
  panel.innerHTML = picked.panel; // from the server's template, which escapes every value
  panel.querySelector(".groups").scrollTop = scrolled;
  [...panel.querySelectorAll(".groups button")].find((button) => button.value === focused)?.focus();
  show(picked);
}

function change(edit) {
  keepWindow();
  const asked = address();
  asked.set("colour", dots.colour);
  edit(asked);
  history.pushState(null, "", `?${asked}`);
  follow();
}

panel.addEventListener("click", ({ target }) => {
  const group = target.closest(".groups button")?.value;
  if (group !== undefined) change((asked) => (asked.has("group", group) ? asked.delete("group", group) : asked.append("group", group)));
  if (target.matches("[data-clear]")) change((asked) => ["group", "outline", "layout"].forEach((name) => asked.delete(name)));
});

plot.on_event("selectiongeometry", ({ geometry, final }) => {
  if (!final || geometry.x.length < 3) return;
  const step = Math.ceil(geometry.x.length / MOST_CORNERS);
  const corners = Array.from(geometry.x).flatMap((x, corner) => (corner % step ? [] : [x, geometry.y[corner]]));
  change((asked) => {
    asked.set("outline", written(corners));
    asked.set("layout", dots.layout);
  });
});

const toolButtons = document.querySelectorAll("[data-tool]");
for (const button of toolButtons) {
  button.addEventListener("click", () => {
    plot.toolbar.active_drag = tools[button.dataset.tool];
    area.classList.toggle("drawing", button.dataset.tool === "draw");
    for (const other of toolButtons) other.setAttribute("aria-pressed", other === button);
  });
}

addEventListener("popstate", () => {
  form.reset();
  setWindow(windowOfAddress());
  follow();
});

// A new query, colouring or list keeps what was drawn. The groups belong to the old colouring.
function keepDrawing(next) {
  keepWindow();
  for (const name of DRAWING) {
    next.delete(name);
    if (name === "group" && next.get("colour") !== dots.colour) continue;
    for (const value of address().getAll(name)) next.append(name, value);
  }
}

form.addEventListener("formdata", ({ formData }) => keepDrawing(formData));
document.addEventListener("click", ({ target }) => {
  if (!target.matches("[data-keeps-drawing]")) return;
  const next = new URL(target.href);
  keepDrawing(next.searchParams);
  target.href = next;
});

// Pointing

// The nearest dot within reach, and a selected one before any other. Hovering and clicking so mean the same patient.
function rowAt({ x, y }) {
  const across = area.clientWidth / (xRange.end - xRange.start);
  const up = area.clientHeight / (yRange.end - yRange.start);
  const distance = (row) => ((dots.x[row] - x) * across) ** 2 + ((dots.y[row] - y) * up) ** 2;
  const nearest = (rows) => rows.filter((row) => distance(row) <= REACH ** 2).sort((a, b) => distance(a) - distance(b))[0];
  return nearest(selected ?? []) ?? nearest(everyRow);
}

plot.on_event("mousemove", (event) => {
  if (resting) return;
  const row = rowAt(event);
  pointed.hidden = row === undefined;
  area.classList.toggle("on-dot", !pointed.hidden);
  if (pointed.hidden) return;
  pointed.firstChild.textContent = dots.name[row] || `Patient ${dots.id[row]}`;
  pointed.lastChild.textContent = `${dots.colour}: ${dots.value[row] || "not known"}`;
  const { left, top } = area.getBoundingClientRect();
  pointed.style.left = `${left + event.sx + 12}px`;
  pointed.style.top = `${top + event.sy - pointed.offsetHeight - 4}px`;
});
area.addEventListener("pointerleave", () => (pointed.hidden = true));

plot.on_event("tap", (event) => {
  const row = rowAt(event);
  if (row === undefined) return;
  keepWindow();
  location.assign(`${area.dataset.chart}&${new URLSearchParams({ patient: dots.id[row] })}`);
});

setWindow(windowOfAddress());
show(firstPicked);
for (const range of [xRange, yRange]) range.change.connect(onMove);
await Bokeh.Plotting.show(plot, area);
area.dataset.ready = "";
