"use strict";

const byId = (id) => document.getElementById(id);
const run = JSON.parse(byId("data").textContent);
const steps = run.steps ?? [];
const critical = new Map(run.critical.map((index, place) => [steps[index], place]));
const wall = steps.reduce((end, step) => Math.max(end, step.end), run.wall) || 1;

for (const step of steps) step.dependents = [];
for (const step of steps) {
  step.needs = (step.needs ?? []).map((index) => steps[index]);
  for (const need of step.needs) need.dependents.push(step);
}

// All of the page is made here, and a child that is a string becomes a text node.
function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child ?? "");
  return node;
}
const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const badge = (status) => html("span", { class: "status", "data-status": status }, status);
const aside = (...parts) => (parts.some(Boolean) ? ` (${parts.filter(Boolean).join("; ")})` : "");
const caption = (step) => `${step.status} ${step.name}${aside(step.verdict, step.took, step.cause)}`;
const percent = (seconds) => `${(100 * seconds) / wall}%`;

function choosing(step, node) {
  node.addEventListener("click", () => choose(step));
  return node;
}
const link = (step) => choosing(step, html("button", { class: "link" }, step.name));

// Long lists are drawn a part at a time, which keeps the page quick.
function paged(items, size, list, draw) {
  const more = html("button", { class: "more" });
  let shown = 0;
  const extend = (count) => {
    for (const item of items.slice(shown, shown + count)) list.append(draw(item, shown++));
    more.textContent = `Show more (${items.length - shown} left)`;
    more.hidden = shown === items.length;
  };
  more.addEventListener("click", () => extend(Math.max(200, shown)));
  extend(size);
  return more;
}

function table(id, headings, items, cells = (row) => row) {
  const body = html("tbody", {});
  const more = paged(items, 15, body, (item) => html("tr", {}, cells(item).map((cell) => html("td", {}, cell))));
  const head = html("thead", {}, html("tr", {}, headings.map((heading) => html("th", {}, heading))));
  byId(id).replaceChildren(html("table", {}, head, body), more);
  byId(id).parentNode.hidden = false;
}

function drawHead() {
  document.title = `tq run ${run.id}`;
  const lines = run.lines.map((line) => html("p", { class: "quiet" }, line));
  build(byId("head"), {}, [html("h1", {}, document.title), html("p", {}, html("b", {}, run.counts)), lines]);
  const statuses = [...new Set(steps.map((step) => step.status))].sort();
  build(byId("legend"), {}, [statuses.flatMap((status) => [badge(status), " "]), ` Outlined is the ${run.pathLine}.`]);
}

const lane = (name, kind, children) =>
  html("div", { class: `lane ${kind}` }, html("span", {}, name), html("div", { class: "track" }, children));

function bar(step) {
  const kinds = `bar ${critical.has(step) ? "critical" : ""} ${step.failure ? "failed" : ""}`;
  const node = html("div", { class: kinds, "data-status": step.status, title: caption(step) });
  node.style.left = percent(step.start);
  node.style.width = percent(step.end - step.start);
  return (step.bar = choosing(step, node));
}

function loadLane() {
  const top = run.load.reduce((most, load) => Math.max(most, load.run + load.other), 1);
  const area = (height) => `M0 ${top}${run.load.map((load) => `V${top - height(load)}h1`).join("")}V${top}z`;
  const chart = svg("svg", { viewBox: `0 0 ${wall} ${top}`, preserveAspectRatio: "none" },
    svg("title", {}, `Processors in use, up to ${top.toFixed(1)}: this run's, and above them the rest of the machine's`),
    svg("path", { d: area((load) => load.run + load.other) }),
    svg("path", { class: "run", d: area((load) => load.run) }));
  return lane("CPU", "load", chart);
}

function zoom() {
  const scroll = byId("scroll");
  const factor = 2 ** byId("zoom").value;
  const middle = (scroll.scrollLeft + scroll.clientWidth / 2) / scroll.scrollWidth;
  byId("timeline").style.width = `${100 * factor}%`;
  const pixel = wall / (factor * Math.max(scroll.clientWidth, 300));
  for (const step of steps) {
    if (step.bar) step.bar.textContent = step.end - step.start > 36 * pixel ? step.name : "";
  }
  const least = 80 * pixel;
  const gap = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(least))).find((n) => n >= least);
  const ticks = Array.from({ length: Math.ceil(wall / gap - 0.3) }, (_, i) => {
    const tick = html("div", { class: "tick" }, `${Number((i * gap).toPrecision(9))}s`);
    tick.style.left = percent(i * gap);
    return tick;
  });
  byId("timeline").firstChild.replaceWith(lane("", "", ticks));
  scroll.scrollLeft = middle * scroll.scrollWidth - scroll.clientWidth / 2;
}

function drawTimeline() {
  const lanes = (run.lanes ?? []).map(({ name, steps: indexes }) => lane(name, "", indexes.map((i) => bar(steps[i]))));
  build(byId("timeline"), {}, [lane("", "", []), lanes, run.load?.length ? loadLane() : ""]);
  byId("zoom").addEventListener("input", zoom);
  zoom();
}

function facts(step) {
  const { tests = [], log, foot = [] } = step.failure ?? {};
  return [
    tests.flatMap(([name, message]) => [html("p", {}, html("b", {}, name)), message && html("pre", {}, message)]),
    log && html("details", tests.length ? {} : { open: "" }, html("summary", {}, "Log"), html("pre", {}, log)),
    [...(step.remarks ?? []), ...foot].map((line) => html("p", {}, html("code", {}, line))),
  ].flat();
}

const headline = (step) => [badge(step.status), " ", html("b", {}, step.name), aside(step.verdict, step.took, step.cause)];

function drawFailures() {
  const failed = steps.filter((step) => step.failure).sort((a, b) => (a.status === "FLAKY") - (b.status === "FLAKY"));
  if (!failed.length) return;
  const draw = (step, place) => html("details", place < 3 ? { open: "" } : {}, html("summary", {}, headline(step)), facts(step));
  byId("failures").after(paged(failed, 20, byId("failures"), draw));
  byId("failures").parentNode.hidden = false;
}

// around gives the steps that the graph shows: all of a few, else those nearest the seeds.
function around(seeds) {
  const most = 60;
  if (steps.length <= 2 * most) return new Set(steps);
  const near = new Set(seeds.slice(0, most));
  for (const step of near) {
    for (const next of [...step.needs, ...step.dependents]) {
      if (near.size >= most) return near;
      near.add(next);
    }
  }
  return near;
}

// layOut puts each step to the right of its needs, and near their height.
function layOut(shown) {
  const places = new Map();
  const columns = [];
  const depth = (step) => {
    if (!places.has(step)) {
      const place = { step, column: 0, row: 0, needs: step.needs.filter((need) => shown.has(need)) };
      places.set(step, place);
      place.column = Math.max(-1, ...place.needs.map(depth)) + 1;
      (columns[place.column] ??= []).push(place);
    }
    return places.get(step).column;
  };
  shown.forEach(depth);
  const pull = ({ step, needs }) =>
    critical.has(step) ? -1 : needs.length ? Math.min(...needs.map((need) => places.get(need).row)) : +!step.dependents.length;
  columns.forEach((column) => column.sort((a, b) => pull(a) - pull(b)).forEach((place, row) => (place.row = row)));
  return places;
}

function drawGraph(chosen) {
  const [width, height, across, down, margin] = [170, 20, 215, 26, 10];
  const places = layOut(around(chosen ? [chosen] : [...critical.keys()]));
  const edges = [];
  const nodes = [];
  let [right, bottom] = [0, 0];
  for (const { step, column, row, needs } of places.values()) {
    const [x, y] = [margin + column * across, margin + row * down];
    [right, bottom] = [Math.max(right, x + width), Math.max(bottom, y + height)];
    for (const need of needs) {
      const from = places.get(need);
      const [x0, y0, y1] = [margin + from.column * across + width, margin + from.row * down + height / 2, y + height / 2];
      const kind = critical.get(need) + 1 === critical.get(step) ? "critical" : "";
      edges.push(svg("path", { class: kind, d: `M${x0} ${y0}C${x0 + 25} ${y0} ${x - 25} ${y1} ${x} ${y1}` }));
    }
    const kinds = `node ${critical.has(step) ? "critical" : ""} ${step === chosen ? "chosen" : ""}`;
    // A nested svg clips a long name to its box.
    nodes.push(choosing(step, svg("svg", { class: kinds, "data-status": step.status, x, y, width, height },
      svg("title", {}, caption(step)), svg("rect", { width, height, rx: 3 }), svg("text", { x: 6, y: 14 }, step.name))));
  }
  byId("graph").replaceChildren(svg("svg", { width: right + margin, height: bottom + margin }, edges, nodes));
  byId("graph-note").textContent = "A step needs those to its left. " + (places.size === steps.length ? "" :
    `Shown are the ${places.size} of ${steps.length} nearest ${chosen ? chosen.name : "the critical path"}; click a step to move there.`);
}

function choose(step) {
  const list = (heading, others) => others.length === 0 ? "" : html("p", {}, heading,
    others.slice(0, 30).flatMap((other, i) => [i ? ", " : "", link(other)]),
    others.length > 30 ? ` and ${others.length - 30} more` : "");
  const panel = byId("chosen");
  panel.replaceChildren();
  build(panel, {}, [html("p", {}, headline(step)), list("needs: ", step.needs), list("needed by: ", step.dependents), facts(step)]);
  drawGraph(step);
  panel.scrollIntoView({ block: "nearest" });
}

function drawSteps() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const length = (step) => (step.took ? step.end - step.start : -1);
  const matching = steps.filter((step) => words.every((word) => caption(step).toLowerCase().includes(word)));
  table("steps", ["step", "status", "time", "tests", "why"], matching.sort((a, b) => length(b) - length(a)),
    (step) => [link(step), badge(step.status), step.took, step.tests, step.cause]);
}

drawHead();
drawTimeline();
drawFailures();
drawGraph();
drawSteps();
byId("filter").addEventListener("input", drawSteps);
if (run.slowTests) table("tests", ["test", "time", "outcome", "step"], run.slowTests);
if (run.programs) table("programs", ["program", "processes", "CPU", "wall", "peak memory"], run.programs);
