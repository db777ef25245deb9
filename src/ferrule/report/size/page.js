// The page of `ferrule size`. The data is rows, each a symbol's bytes in one section of one object. They are grouped
// here, a level at a time, and plotly.js is given only the boxes that are large enough to see.
"use strict";

const MOST_LISTED = 200;
const MOST_BOXES = 1400;
const LEVELS_DRAWN = 3;
const SMALLEST_BOX = 160; // square pixels
const SMALLEST_OPENED = 9000;
const FONT_SIZE = 11;
const LINE_HEIGHT = 15;
const LABEL_MARGIN = 9;
const HUES = [212, 28, 152, 278, 48, 186, 340, 96, 246, 8];
const GREW_HUE = 8;
const SHRANK_HUE = 205;

const $ = (id) => document.getElementById(id);
const isDark = matchMedia("(prefers-color-scheme: dark)");
let data, root;
let state = {};

const field = (column, row) => data.columns[column].names[data.columns[column].rows[row]];
const parts = (column, row) => data.columns[column].parts[data.columns[column].rows[row]];

// Each view gives the groups that a row is in, from the outside in. Its symbol comes after the last.
const VIEWS = {
  namespace: (row) => parts("scope", row),
  template: (row) => [field("template", row)],
  library: (row) => [field("library", row), field("object", row)].filter((name, at, all) => name !== all[at - 1]),
  section: (row) => [field("section", row), field("object", row)],
};

class Group {
  constructor(name, parent, isSymbol = false) {
    Object.assign(this, { name, parent, isSymbol, rows: [], size: 0, weight: 0 });
    this.depth = parent ? parent.depth + 1 : 0;
  }

  // In a comparison the size is the net change, whereas the weight, and so the area, counts every change.
  add(row) {
    const size = data[state.measure][row];
    this.rows.push(row);
    this.size += size;
    this.weight += Math.abs(size);
  }

  get children() {
    return (this.known ??= this.isSymbol ? [] : this.split((row) => VIEWS[state.view](row)[this.depth]));
  }

  get symbols() {
    return (this.knownSymbols ??= this.split(() => undefined));
  }

  split(groupOf) {
    const groups = new Map(), symbols = new Map();
    for (const row of this.rows) {
      const group = groupOf(row);
      const isSymbol = group === undefined;
      const name = group ?? field("symbol", row), among = isSymbol ? symbols : groups;
      if (!among.has(name)) among.set(name, new Group(name, this, isSymbol));
      among.get(name).add(row);
    }
    return [...groups.values(), ...symbols.values()].sort((a, b) => b.weight - a.weight);
  }

  // The children that are too small to draw, as a group that can be entered like any other.
  smallest(count) {
    const rest = new Group(`[${count.toLocaleString("en")} smaller]`, this);
    Object.assign(rest, { depth: this.depth, isRest: true });
    for (const child of this.children.slice(-count)) for (const row of child.rows) rest.add(row);
    return rest;
  }

  get trail() {
    return this.parent ? [...this.parent.trail, this] : [this];
  }
}

function matchingRows() {
  const words = state.search.toLowerCase().split(/\s+/).filter(Boolean);
  let rows = [...data.file.keys()].filter((row) => data[state.measure][row]);
  for (const word of words) {
    const columns = ["symbol", "object", "section"].map((name) => {
      const column = data.columns[name];
      column.lowered ??= column.names.map((text) => text.toLowerCase());
      return [column.rows, column.lowered.map((text) => text.includes(word))];
    });
    rows = rows.filter((row) => columns.some(([numbers, matches]) => matches[numbers[row]]));
  }
  return rows;
}

// Text

function bytes(size) {
  const sign = data.old && size > 0 ? "+" : size < 0 ? "−" : "";
  return sign + amount(Math.abs(size));
}

function amount(size) {
  const power = Math.min(Math.floor(Math.log10(size || 1) / 3), 4);
  return `${(size / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

const percent = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;
const cut = (text, length) => (text.length > length ? text.slice(0, length - 1) + "…" : text);

// plotly.js reads some HTML in labels, and %{...} in templates.
const asPlainLabel = (text) => text.replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);

// Within a box, the return type, the scope and the arguments are in the way.
function shortName(group) {
  if (group.name.startsWith("[")) return group.name.replace("unnamed in ", "");
  if (!group.isSymbol && group.name.startsWith(`${group.parent?.name}(`)) return group.name.slice(group.parent.name.length + 1, -1);
  if (!group.isSymbol || !/::|\(/.test(group.name)) return group.name;
  let name = group.name.replace(/\(anonymous namespace\)|`anonymous namespace'/g, "(anonymous)"), before;
  if (/\boperator\b/.test(name)) return name.match(/operator\b(\(\))?[^(]*/)[0];
  do [before, name] = [name, name.replace(/<[^<>]*>/g, "")];
  while (name !== before);
  if (/^[-+]\[| for /.test(name)) return name;
  return name.replace(/([^:\s])\(.*/, "$1").split(/[\s*&]/).pop().split("::").slice(state.view === "namespace" ? -1 : -2).join("::") || group.name;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function describe(group) {
  const distinct = (column) => {
    const names = [...new Set(group.rows.map((row) => field(column, row)))];
    return names.length > 3 ? `${names.length.toLocaleString("en")} ${column}s` : names.join(", ");
  };
  const facts = [`${group.size.toLocaleString("en")} bytes`];
  if (!data.old) facts.push(`${percent(group.size, data.new[state.measure])} of the whole`);
  if (group.rows.length) facts.push(distinct("section"), distinct("object"));
  const name = group.isSymbol ? group.name : group.trail.slice(1).map((each) => each.name).join(" › ");
  $("detail").replaceChildren(facts.join("  ·  "), element("code", {}, name));
}

// The treemap

function colourOf(group, hue, level) {
  const isOther = data.old ? !group.size : /^\[(?!global|no library|not a template)/.test(group.trail.at(-level).name);
  const saturation = isOther ? 5 : (isDark.matches ? 36 : 62) / (group.isRest ? 2 : 1);
  const lightness = isDark.matches ? 20 + 7 * level : 66 + 8 * level;
  return `hsl(${data.old ? (group.size > 0 ? GREW_HUE : SHRANK_HUE) : hue}, ${saturation}%, ${lightness}%)`;
}

function boxesOf(top) {
  const pixelsPerByte = ($("map").clientWidth * $("map").clientHeight) / top.weight;
  const areaOf = (group) => group.weight * pixelsPerByte;
  const boxes = [{ group: top, parent: "", level: 0, colour: "rgba(0,0,0,0)" }];
  for (const [id, box] of boxes.entries()) {
    const { group, level } = box;
    if (level && (group.isRest || level === LEVELS_DRAWN || areaOf(group) < SMALLEST_OPENED)) continue;
    const isDrawn = (child, at) => boxes.length + at < MOST_BOXES && (areaOf(child) >= SMALLEST_BOX || (!level && at < MOST_LISTED));
    const shown = group.children.filter(isDrawn);
    if (!shown.length || (level && shown[0].name === group.name)) continue;
    box.isOpen = true;
    if (shown.length < group.children.length) shown.push(group.smallest(group.children.length - shown.length));
    for (const [at, child] of shown.entries()) {
      const hue = box.hue ?? HUES[child.isSymbol ? 0 : at % HUES.length];
      boxes.push({ group: child, parent: String(id), level: level + 1, hue, colour: colourOf(child, hue, level + 1) });
    }
  }
  return boxes;
}

const ruler = document.createElement("canvas").getContext("2d");

// Return as much of the start of a text as fits on a line.
function fitting(text, width) {
  let length = Math.min(text.length, Math.floor(width / 4));
  while (length > 0 && ruler.measureText(text.slice(0, length)).width > width) length--;
  return text.slice(0, length);
}

// plotly.js neither wraps a label nor cuts it short, so this does, for the size that the box has been given.
function labelOf(box, { width, height }) {
  const size = bytes(box.group.size), lines = [];
  const room = box.isOpen ? 1 : Math.floor((height - 4) / LINE_HEIGHT);
  const sizeWidth = ruler.measureText(size).width + LABEL_MARGIN;
  const hasSize = box.isOpen ? width > 3 * sizeWidth : room > 1 && width > sizeWidth;
  const lineWidth = width - LABEL_MARGIN - (box.isOpen && hasSize ? sizeWidth : 0);
  const most = box.isOpen ? 1 : Math.min(room - hasSize, 3);
  if (!box.parent || !most || lineWidth < 2.5 * FONT_SIZE) return " ";
  for (let rest = shortName(box.group); rest && lines.length < most; ) {
    const start = fitting(rest, lineWidth);
    const words = rest.slice(0, start.length + 1).match(/^.{2,}(::|[_ /,](?=[^_])|[a-z](?=[A-Z<.]))/)?.[0].slice(0, start.length);
    const line = start === rest ? rest : lines.length < most - 1 && words;
    lines.push(asPlainLabel(line || fitting(rest, lineWidth - FONT_SIZE) + "…"));
    rest = line ? rest.slice(line.length) : "";
  }
  return [...lines, ...(hasSize ? [size] : [])].join(box.isOpen ? "  " : "<br>");
}

async function drawMap(top) {
  const boxes = boxesOf(top), style = getComputedStyle(document.body);
  const trace = {
    type: "treemap",
    ids: boxes.map((_, id) => String(id)),
    parents: boxes.map((box) => box.parent),
    values: boxes.map((box) => box.group.weight),
    labels: boxes.map(() => " "),
    hovertext: boxes.map(({ group }) => `${asPlainLabel(cut(group.name, 90))}<br>${bytes(group.size)}`),
    hoverinfo: "text",
    textinfo: "label",
    branchvalues: "total",
    sort: false,
    pathbar: { visible: false },
    tiling: { pad: 1.5 },
    marker: { colors: boxes.map((box) => box.colour), line: { width: 0 }, pad: { t: 20, l: 3, r: 3, b: 3 }, cornerradius: 3 },
    textfont: { size: FONT_SIZE, color: style.color, family: style.fontFamily },
  };
  const layout = { margin: { t: 0, l: 0, r: 0, b: 0 }, paper_bgcolor: "rgba(0,0,0,0)" };
  const map = await Plotly.newPlot($("map"), [trace], layout, { displayModeBar: false });
  const labels = [...trace.labels];
  ruler.font = `${FONT_SIZE}px ${style.fontFamily}`;
  for (const shape of map.querySelectorAll(".slice .surface")) {
    const id = shape.__data__?.data?.id; // where d3, within plotly.js, keeps what an element stands for
    if (id in boxes) labels[id] = labelOf(boxes[id], shape.getBBox());
  }
  await Plotly.restyle(map, { labels: [labels] });
  const groupAt = (event) => boxes[event.points[0].id].group;
  map.on("plotly_hover", (event) => describe(groupAt(event)));
  map.on("plotly_treemapclick", (event) => {
    const group = groupAt(event);
    open(group.isSymbol ? group.parent : group);
    describe(group);
    return false; // the zoom is ours, since the boxes within are not drawn yet
  });
}

// The rest of the page

function drawList(top) {
  const groups = state.list === "symbols" ? top.symbols : top.children;
  const names = top.trail.slice(1).filter((group) => !group.isRest).map((group) => `${group.name}::`);
  const scope = state.view === "namespace" ? names.join("") : "";
  const items = groups.slice(0, MOST_LISTED).map((group) => {
    const direction = !data.old || !group.size ? "" : group.size > 0 ? "grew" : "shrank";
    const button = element(
      "button",
      { title: cut(group.name, 1000), onclick: () => (group.isSymbol ? describe(group) : open(group)), onmouseenter: () => describe(group) },
      element("span", { className: "name" }, cut(group.name.replace(scope, ""), 300)),
      element("span", { className: `size ${direction}` }, bytes(group.size)),
      data.old ? "" : element("span", { className: "share" }, percent(group.size, top.size)),
    );
    button.style.setProperty("--share", percent(group.weight, groups[0].weight));
    return element("li", {}, button);
  });
  if (groups.length > MOST_LISTED) {
    items.push(element("li", { className: "more" }, `${(groups.length - MOST_LISTED).toLocaleString("en")} more; search to find them`));
  }
  $("rows").replaceChildren(...items);
  $("rows").scrollTop = 0;
}

function drawTrail(top) {
  const steps = top.trail.flatMap((group) => ["›", element("button", { disabled: group === top, onclick: () => open(group) }, group.name)]);
  const share = data.old ? "" : `, ${percent(top.size, data.new[state.measure])}`;
  $("trail").replaceChildren(...steps.slice(1), element("span", { id: "total" }, bytes(top.size) + share));
}

function drawChoices(id, key, labels) {
  const buttons = Object.entries(labels).map(([value, label]) =>
    element("button", { ariaPressed: String(state[key] === value), onclick: () => go({ [key]: value, ...(key === "view" && { place: [] }) }) }, label),
  );
  $(id).replaceChildren(...buttons);
}

// The address holds the state, so that the browser's back button zooms out, and a place can be passed on.

function open(group) {
  const place = group.trail.slice(1).map((each) => each.name);
  if (JSON.stringify(place) !== JSON.stringify(state.place)) go({ place });
}

function go(change, how = "pushState") {
  const next = { ...state, ...change };
  const address = new URLSearchParams([...["view", "measure", "list", "search"].map((key) => [key, next[key]]), ...next.place.map((name) => ["in", name])]);
  history[how](null, "", `#${address}`);
  render();
}

function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const among = (key, choices) => (choices.includes(address.get(key)) ? address.get(key) : choices[0]);
  return {
    view: among("view", [data.usualView, ...Object.keys(VIEWS)]),
    measure: among("measure", ["file", "memory"]),
    list: among("list", ["groups", "symbols"]),
    search: address.get("search") ?? "",
    place: address.getAll("in"),
  };
}

function placeIn(group) {
  for (const name of state.place) {
    const count = Number(name.match(/^\[([\d,]+) smaller\]$/)?.[1].replaceAll(",", ""));
    group = count ? group.smallest(count) : (group.children.find((child) => !child.isSymbol && child.name === name) ?? group);
  }
  return group;
}

async function render() {
  const before = state;
  state = readAddress();
  document.body.ariaBusy = "true";
  if (["view", "measure", "search"].some((key) => before[key] !== state[key])) {
    root = new Group(state.search ? `Matches for “${state.search}”` : data.old ? "All changes" : "Everything", null);
    for (const row of matchingRows()) root.add(row);
  }
  const top = placeIn(root);
  if ($("search").value !== state.search) $("search").value = state.search;
  drawChoices("views", "view", { namespace: "Namespace", template: "Template", library: "Library", section: "Section" });
  drawChoices("measures", "measure", { file: "File", memory: "Memory" });
  drawChoices("lists", "list", { groups: "Contents", symbols: data.old ? "Largest changes" : "Largest symbols" });
  drawTrail(top);
  drawList(top);
  describe(top);
  $("empty").hidden = top.weight > 0;
  $("empty").textContent = state.search ? "Nothing matches." : "Nothing differs.";
  if (top.weight) await drawMap(top);
  document.body.ariaBusy = "false";
}

function drawFacts() {
  const { old, new: now } = data;
  const sizes = old
    ? `${amount(old.file)} (${old.path}) → ${amount(now.file)}  ·  red grew, blue shrank`
    : `${amount(now.file)} in the file  ·  ${amount(now.memory)} in memory`;
  $("facts").textContent = `${now.format}  ·  ${sizes}`;
  $("warnings").textContent = [...(old?.warnings ?? []), ...now.warnings].join("\n");
  $("warnings").hidden = !$("warnings").textContent;
}

function soon(action) {
  let timer;
  return () => {
    document.body.ariaBusy = "true";
    clearTimeout(timer);
    timer = setTimeout(action, 150);
  };
}

async function start() {
  const text = atob($("data").textContent), packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  data = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const scopes = data.columns.scope;
  scopes.parts = scopes.names.map((name) => name.split("::"));
  data.usualView = scopes.names.some((name) => !name.startsWith("[")) ? "namespace" : "section";
  drawFacts();
  $("search").oninput = soon(() => go({ search: $("search").value, place: [] }, state.search ? "replaceState" : "pushState"));
  onpopstate = isDark.onchange = render;
  onresize = soon(render);
  onkeydown = (event) => {
    if (event.target === $("search")) return;
    if (event.key === "Escape") open(placeIn(root).parent ?? root);
    if (event.key === "/") {
      event.preventDefault();
      $("search").select();
    }
  };
  await render();
}

start().catch((error) => ($("facts").textContent = `This browser cannot show the page: ${error}`));
