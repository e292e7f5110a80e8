// The interactive map, on BokehJS. `data.py` describes the data. Users' names only ever become `textContent`.
(() => {
  "use strict";

  const MOST_DRAWN = 100000;
  const GREY = "#e3e3e3";
  const CONFIDENCE_RAMP = ["#00224e", "#35456c", "#666970", "#948e77", "#c8b866", "#fee838"];
  const ALL = -1;

  const byId = (id) => document.getElementById(id);
  const data = JSON.parse(byId("map-data").textContent);
  const mapBox = byId("map");
  const topLevel = data.levels.length - 1;
  const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
  const number = (count) => count.toLocaleString("en-US");
  const sum = (values) => values.reduce((total, value) => total + value, 0);

  // The data

  function decode(packed) {
    const text = atob(packed.text);
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    return packed.wide ? new Uint16Array(bytes.buffer) : bytes;
  }

  const samples = data.samples.map((sample) => ({
    ...sample,
    points: decode(sample.points),
    structure: decode(sample.structure),
    type: sample.type && decode(sample.type),
    confidence: sample.confidence.map(decode),
  }));

  // For each level, the node of each finest structure.
  const nodeOf = data.levels.map(() => []);
  for (const node of data.nodes) for (const member of node.members) nodeOf[node.level][member] = node;

  // `node` is the chosen structure. `placed` has the position of each shown sample, and `drawn` its cells on screen.
  const state = { sample: samples.length > 1 ? ALL : 0, color: "level 0", node: null, placed: [], drawn: [] };

  // The plot. Its y is minus the data's, which grows downward as in an image.

  const plot = Bokeh.Plotting.figure({
    tools: "pan,wheel_zoom",
    active_scroll: "wheel_zoom",
    toolbar_location: null,
    sizing_mode: "stretch_both",
    x_range: new Bokeh.Range1d(),
    y_range: new Bokeh.Range1d(),
    x_axis_type: null,
    y_axis_type: null,
    min_border: 0,
    outline_line_color: null,
  });
  const source = (name, columns) =>
    new Bokeh.ColumnDataSource({ name, data: Object.fromEntries(columns.map((column) => [column, []])) });
  const field = (name) => ({ field: name });
  const cells = source("cells", ["x", "y", "radius", "code"]);
  const outlines = source("outlines", ["x", "y"]);
  const titles = source("titles", ["x", "y", "text"]);
  const palette = new Bokeh.LinearColorMapper({ name: "palette", palette: [GREY], low: -0.5, high: 0.5 });
  const place = { x: field("x"), y: field("y") };
  const fill = { field: "code", transform: palette };
  plot.circle({ ...place, radius: field("radius"), fill_color: fill, line_color: null, source: cells });
  plot.line({ ...place, line_color: "black", line_width: 1, source: outlines });
  plot.text({ ...place, text: field("text"), text_font_size: "11px", text_baseline: "bottom", source: titles });

  // The view

  /** Put the chosen sample at its own coordinates, or all samples in a grid at one scale. */
  function placeSamples() {
    if (state.sample !== ALL) {
      const sample = samples[state.sample];
      return [{ sample, left: sample.origin[0], top: sample.origin[1] }];
    }
    const [width, height] = [0, 1].map((axis) => Math.max(...samples.map((sample) => sample.size[axis])));
    const gap = 0.15 * Math.max(width, height);
    const frame = mapBox.getBoundingClientRect();
    const shape = (frame.width / frame.height || 1) * ((height + gap) / (width + gap));
    const columns = Math.min(samples.length, Math.max(1, Math.round(Math.sqrt(samples.length * shape))));
    return samples.map((sample, i) => ({
      sample,
      left: (i % columns) * (width + gap),
      top: Math.floor(i / columns) * (height + gap),
    }));
  }

  function resetView() {
    state.placed = placeSamples();
    const left = Math.min(...state.placed.map((part) => part.left));
    const top = Math.min(...state.placed.map((part) => part.top));
    const right = Math.max(...state.placed.map((part) => part.left + part.sample.size[0]));
    const bottom = Math.max(...state.placed.map((part) => part.top + part.sample.size[1]));
    const frame = mapBox.getBoundingClientRect();
    const perPixel = 1.08 * Math.max((right - left) / frame.width, (bottom - top) / frame.height);
    const [x, y] = [(left + right) / 2, -(top + bottom) / 2];
    plot.x_range.setv({ start: x - (perPixel * frame.width) / 2, end: x + (perPixel * frame.width) / 2 });
    plot.y_range.setv({ start: y - (perPixel * frame.height) / 2, end: y + (perPixel * frame.height) / 2 });
    draw();
  }

  const unitsPerPixel = () => (plot.x_range.end - plot.x_range.start) / mapBox.clientWidth;
  const xOf = (part, point) => part.left + part.sample.step * part.sample.points[2 * point];
  const yOf = (part, point) => -(part.top + part.sample.step * part.sample.points[2 * point + 1]);

  function cellsInView(part) {
    const [left, right, bottom, top] = [plot.x_range.start, plot.x_range.end, plot.y_range.start, plot.y_range.end];
    const inView = [];
    for (let cell = 0; cell < part.sample.structure.length; cell++) {
      const x = xOf(part, cell);
      const y = yOf(part, cell);
      if (x >= left && x <= right && y >= bottom && y <= top) inView.push(cell);
    }
    return inView;
  }

  /** Return the colours of the chosen colouring, and the function from a cell to its place among them. */
  function coloring() {
    const [kind, level] = state.color.split(" ");
    if (kind === "type") {
      return [[GREY, ...data.types.map((type) => type.color)], (sample, cell) => sample.type[cell]];
    }
    if (kind === "confidence") {
      const steps = CONFIDENCE_RAMP.length - 1;
      const step = (value) => Math.max(0, Math.round(((value - 50) / 50) * steps));
      return [CONFIDENCE_RAMP, (sample, cell) => step(sample.confidence[level][cell])];
    }
    return [nodeOf[level].map((node) => node.color), (sample, cell) => sample.structure[cell]];
  }

  function draw() {
    if (!(unitsPerPixel() > 0 && Number.isFinite(unitsPerPixel()))) return; // the page is hidden
    const inView = state.placed.map(cellsInView);
    // The cells are in random order, so the first few are an even sample.
    const share = Math.min(1, MOST_DRAWN / sum(inView.map((list) => list.length)));
    state.drawn = inView.map((list) => list.slice(0, Math.ceil(share * list.length)));

    const count = sum(state.drawn.map((list) => list.length));
    const [x, y, radius, code] = [0, 1, 2, 3].map(() => new Float64Array(count));
    const [colors, codeOf] = coloring();
    const greyCode = colors.length;
    const lit = state.node && new Set(state.node.members);
    let row = 0;
    let represented = 0;
    state.placed.forEach((part, i) => {
      const { sample } = part;
      const storedShare = sample.structure.length / sample.cells;
      // The fewer of its cells are drawn, the larger the dots, so that the tissue stays covered.
      const size = Math.max((0.55 * sample.spacing) / Math.sqrt(share * storedShare), 0.8 * unitsPerPixel());
      represented += inView[i].length / storedShare;
      for (const cell of state.drawn[i]) {
        x[row] = xOf(part, cell);
        y[row] = yOf(part, cell);
        radius[row] = size;
        const dimmed = lit && !lit.has(sample.structure[cell]);
        code[row] = dimmed ? greyCode : codeOf(sample, cell);
        row++;
      }
    });
    palette.setv({ palette: [...colors, GREY], high: colors.length + 0.5 });
    cells.data = { x, y, radius, code };
    drawOutlines(state.placed.filter((_, i) => inView[i].length));
    drawTitles();
    drawScaleBar();
    showStatus(count, Math.round(represented), share < 1);
  }

  function drawOutlines(parts) {
    const [x, y] = [[], []];
    for (const part of byId("outlines").checked ? parts : []) {
      let point = part.sample.structure.length;
      for (const length of part.sample.rings) {
        for (const end = point + length; point < end; point++) {
          x.push(xOf(part, point));
          y.push(yOf(part, point));
        }
        x.push(NaN);
        y.push(NaN);
      }
    }
    outlines.data = { x: Float64Array.from(x), y: Float64Array.from(y) };
  }

  function drawTitles() {
    const width = Math.max(...samples.map((sample) => sample.size[0])) / unitsPerPixel();
    const fitting = state.sample === ALL ? state.placed.filter((part) => 5.5 * part.sample.name.length < width) : [];
    titles.data = {
      x: fitting.map((part) => part.left),
      y: fitting.map((part) => -part.top),
      text: fitting.map((part) => part.sample.name),
    };
  }

  function drawScaleBar() {
    const most = 140 * unitsPerPixel();
    const power = 10 ** Math.floor(Math.log10(most));
    const length = power * [5, 2, 1].find((factor) => factor * power <= most * (1 + 1e-9));
    byId("scale-bar").style.width = `${length / unitsPerPixel()}px`;
    byId("scale-bar").textContent = `${Number(length.toPrecision(1))} ${data.unit}`;
  }

  function showStatus(drawn, inView, zoomHelps) {
    const thinned = `Thinned evenly to ${number(drawn)} of the ${number(inView)} cells in view.`;
    const sentences = [drawn < inView ? thinned : `${number(drawn)} cells in view.`];
    if (zoomHelps) sentences.push("Zoom in to see more.");
    if (state.sample === ALL) sentences.push("Click a sample to open it.");
    byId("status").textContent = sentences.join(" ");
  }

  // The panels

  function element(tag, className, text = "") {
    return Object.assign(document.createElement(tag), { className, textContent: text });
  }

  function row(tag, color, name, value = "") {
    const swatch = element("span", "swatch");
    swatch.style.background = color;
    const line = element(tag, "row");
    line.append(swatch, element("span", "name", name), element("span", "value", value));
    return line;
  }

  function addBranches(level, members) {
    for (const node of data.nodes.filter((node) => node.level === level && members.includes(node.members[0]))) {
      node.button = row("button", node.color, node.name, percent(node.share));
      node.button.classList.toggle("top", level === topLevel);
      node.button.style.paddingLeft = `${0.3 + topLevel - level}em`;
      node.button.onclick = () => choose({ node: state.node === node ? null : node });
      byId("tree").append(node.button);
      addBranches(level - 1, node.members);
    }
  }

  /** Say what the chosen structure is made of or, without one, the whole tissue. */
  function showDetails() {
    const { node } = state;
    const everything = data.counts.map((_, member) => member);
    const countsIn = (members) => data.types.map((_, type) => sum(members.map((member) => data.counts[member][type])));
    const [counts, overall] = [countsIn(node ? node.members : everything), countsIn(everything)];
    const facts = [`${number(node ? node.cells : sum(samples.map((sample) => sample.cells)))} cells`];
    if (node && samples.length > 1) facts.push(`in ${node.patients} patient${node.patients === 1 ? "" : "s"}`);
    if (node && node.support !== null) facts.push(`support ${node.support.toFixed(2)}`);
    const parts = [element("h3", "", node ? node.name : "Whole tissue"), element("p", "hint", facts.join(", "))];
    if (node && node.markers.length) parts.push(element("p", "", `Markers: ${node.markers.join(", ")}`));

    const commonest = data.types.map((_, type) => type).sort((first, second) => counts[second] - counts[first]);
    for (const type of commonest.slice(0, 8).filter((type) => counts[type] > 0)) {
      const share = counts[type] / sum(counts);
      const fold = node ? ` ×${(share / (overall[type] / sum(overall))).toFixed(1)}` : "";
      const meter = element("div", "meter");
      Object.assign(meter.style, { width: `${100 * share}%`, background: data.types[type].color });
      parts.push(row("div", data.types[type].color, data.types[type].name, percent(share) + fold), meter);
    }
    if (node && data.types.length) parts.push(element("p", "hint", "× is the fold change against the whole tissue"));
    byId("details").replaceChildren(...parts);
  }

  function showLegend() {
    const parts = [];
    if (state.color === "type") {
      parts.push(element("h3", "", "Cell types"), ...data.types.map((type) => row("div", type.color, type.name)));
    } else if (state.color.startsWith("confidence")) {
      const ramp = element("div", "ramp");
      ramp.style.background = `linear-gradient(to right, ${CONFIDENCE_RAMP})`;
      const ends = element("div", "row");
      ends.append(element("span", "name", "50% or less"), element("span", "", "100%"));
      parts.push(element("h3", "", "Confidence"), ramp, ends);
    }
    byId("legend").replaceChildren(...parts);
  }

  function choose(changes) {
    Object.assign(state, changes);
    byId("sample").value = state.sample;
    for (const node of data.nodes) node.button.setAttribute("aria-pressed", node === state.node);
    showDetails();
    showLegend();
    if ("sample" in changes) resetView();
    else draw();
  }

  // The pointer

  /** Return the drawn cell under the pointer, if there is one. */
  function cellAt(event) {
    const frame = mapBox.getBoundingClientRect();
    const x = plot.x_range.start + (event.clientX - frame.left) * unitsPerPixel();
    const y = plot.y_range.end - (event.clientY - frame.top) * unitsPerPixel();
    let [nearest, least] = [null, Infinity];
    state.placed.forEach((part, i) => {
      const reach = Math.max(part.sample.spacing, 8 * unitsPerPixel()) ** 2;
      for (const cell of state.drawn[i] || []) {
        const distance = (xOf(part, cell) - x) ** 2 + (yOf(part, cell) - y) ** 2;
        if (distance < reach && distance < least) [nearest, least] = [{ sample: part.sample, cell }, distance];
      }
    });
    return nearest;
  }

  function showTooltip(event) {
    const found = event.buttons ? null : cellAt(event);
    const tooltip = byId("tooltip");
    tooltip.hidden = !found;
    if (!found) return;
    const { sample, cell } = found;
    const lines = data.levels.map(
      (name, level) => `${name}: ${nodeOf[level][sample.structure[cell]].name} (${sample.confidence[level][cell]}% sure)`,
    );
    if (sample.type) lines.unshift(sample.type[cell] ? data.types[sample.type[cell] - 1].name : "No type");
    const at = [0, 1].map((axis) => sample.origin[axis] + sample.step * sample.points[2 * cell + axis]);
    lines.push(`${samples.length > 1 ? `${sample.name}, ` : ""}at ${at.map((value) => +value.toPrecision(5)).join(", ")}`);
    tooltip.textContent = lines.join("\n");
    const frame = mapBox.getBoundingClientRect();
    tooltip.style.left = `${Math.min(event.clientX - frame.left + 14, frame.width - tooltip.offsetWidth)}px`;
    tooltip.style.top = `${Math.min(event.clientY - frame.top + 14, frame.height - tooltip.offsetHeight)}px`;
  }

  let pressedAt = [0, 0];

  function openSample(event) {
    const dragged = Math.hypot(event.clientX - pressedAt[0], event.clientY - pressedAt[1]) > 4;
    const found = state.sample === ALL && !dragged && cellAt(event);
    if (found) choose({ sample: samples.indexOf(found.sample) });
  }

  // The controls

  function addControls() {
    if (samples.length > 1) byId("sample").add(new Option(`All ${samples.length} samples`, ALL));
    samples.forEach((sample, i) => byId("sample").add(new Option(sample.name, i)));
    byId("sample-controls").hidden = samples.length === 1;
    data.levels.forEach((name, level) => byId("color").add(new Option(name, `level ${level}`)));
    if (data.types.length) byId("color").add(new Option("Cell type", "type"));
    data.levels.forEach((name, level) => byId("color").add(new Option(`Confidence in ${name}`, `confidence ${level}`)));
    byId("outlined").textContent = data.levels[topLevel];

    /** Move through the menu of samples, which starts with ALL, and wrap around at its ends. */
    const step = (by) => {
      const choices = samples.length + 1;
      const position = (state.sample - ALL + by + choices) % choices;
      choose({ sample: position + ALL });
    };
    byId("sample").onchange = (event) => choose({ sample: Number(event.target.value) });
    byId("previous").onclick = () => step(-1);
    byId("next").onclick = () => step(1);
    byId("color").onchange = (event) => choose({ color: event.target.value });
    byId("outlines").onchange = draw;
    byId("reset").onclick = resetView;
    const frame = byId("frame");
    frame.addEventListener("pointermove", showTooltip, true);
    frame.addEventListener("pointerleave", () => (byId("tooltip").hidden = true));
    frame.addEventListener("pointerdown", (event) => (pressedAt = [event.clientX, event.clientY]), true);
    frame.addEventListener("pointerup", openSample, true);
  }

  /** Draw again once a drag or a scroll has paused. Until then, Bokeh moves the cells that are there. */
  function followTheView() {
    let timer;
    for (const kind of ["wheel", "pointerup"]) {
      const later = () => {
        clearTimeout(timer);
        timer = setTimeout(draw, 150);
      };
      byId("frame").addEventListener(kind, later, { capture: true, passive: true });
    }
    let size = `${mapBox.clientWidth} ${mapBox.clientHeight}`;
    new ResizeObserver(() => {
      const now = `${mapBox.clientWidth} ${mapBox.clientHeight}`;
      if (now !== size) resetView();
      size = now;
    }).observe(mapBox);
  }

  addControls();
  addBranches(topLevel, data.counts.map((_, member) => member));
  choose({ sample: state.sample });
  Bokeh.Plotting.show(plot, mapBox).then(() => {
    followTheView();
    requestAnimationFrame(() => (byId("explorer").dataset.ready = "true"));
  });
})();
