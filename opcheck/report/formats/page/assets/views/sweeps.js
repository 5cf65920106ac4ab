// Each sweep: its worst range in words, a plot that can be read point by point and zoomed, and its failing ranges.
// In the address, each `zoom` is "LOW~HIGH~which sweep".
const heightOf = ([, ulp]) => ulp ?? Infinity;
const peakOf = (points) => points.reduce((a, b) => (a && heightOf(a) >= heightOf(b) ? a : b), null);

// The failing ranges, the largest error first. NaN inputs are tried before and after all others.
function rangesOf({ failing, points, mostlyFails }) {
  const ranges = failing.map((ends) => {
    const numbers = ends.map((end) => Number(end.replace("inf", "Infinity")));
    const onlyNaN = numbers.every(Number.isNaN) && !(mostlyFails && failing.length === 1);
    const [first, last] = numbers.map((end, side) => (Number.isNaN(end) && !onlyNaN ? [-Infinity, Infinity][side] : end));
    const inside = points.filter(([x]) => first <= x && x <= last);
    return { first, last, inside, peak: peakOf(inside), words: distinct(ends).join(" to ") };
  });
  const height = ({ peak }) => (peak ? Math.min(heightOf(peak), Number.MAX_VALUE) : -1);
  return ranges.sort((a, b) => height(b) - height(a) || b.inside.length - a.inside.length);
}

function zoomablePlot(key, points, ranges) {
  const axis = inputAxis(points);
  const all = [points[0][0], points.at(-1)[0]];
  const [least, most] = all.map(axis.place);
  const worst = ranges.find((range) => range.peak) ?? null;
  let [view, cursor] = [null, worst?.peak ?? peakOf(points)];
  const inView = () => points.filter(([x]) => view[0] <= x && x <= view[1]);
  const isOwn = (zoom) => zoom.split("~").slice(2).join("~") === key;

  // `from` and `to` are places on the axis. A view that runs over an end slides back.
  function show(from, to, gesture = null) {
    const span = Math.min(Math.max(to - from, 1e-5), most - least);
    const start = Math.min(Math.max((from + to - span) / 2, least), most - span);
    const ends = [start, start + span].map((place) => roundInput(axis, place, span / 100));
    address.go({ zoom: [...address.all("zoom").filter((zoom) => !isOwn(zoom)), span < most - least ? [...ends, key].join("~") : ""] }, gesture);
  }
  function zoom(factor, gesture) {
    const [[from, to], at] = [view.map(axis.place), axis.place(cursor[0])];
    const middle = from <= at && at <= to ? at : (from + to) / 2;
    show(middle - ((to - from) * factor) / 2, middle + ((to - from) * factor) / 2, gesture);
  }
  function pan(side, gesture) {
    const [from, to] = view.map(axis.place);
    show(from + (side * (to - from)) / 3, to + (side * (to - from)) / 3, gesture);
  }
  // A range with a margin, which takes in some neighbours however narrow the range is.
  function showRange({ first, last, peak }, neighbours = 3) {
    const [from, to] = [first, last].map((x) => Math.min(Math.max(axis.place(x), least), most));
    const before = points.filter(([x]) => x < first).slice(-neighbours)[0] ?? points[0];
    const after = points.filter(([x]) => x > last).slice(0, neighbours).at(-1) ?? points.at(-1);
    point(peak ?? cursor);
    show(Math.min(from - (to - from) / 6, axis.place(before[0])), Math.max(to + (to - from) / 6, axis.place(after[0])));
  }
  function showWorst() {
    const peak = peakOf(points);
    worst ? showRange(worst) : showRange({ first: peak[0], last: peak[0], peak }, 60);
  }
  function point(chosen) {
    cursor = chosen;
    const reading = inView().includes(cursor) ? `At ${inputText(cursor[0])}: ${errorText(cursor[1])}.` : "No point was kept here.";
    readout.textContent = `${reading} Showing ${view.map((x) => inputText(x, 7)).join(" to ")}.`;
    plot.redraw();
  }
  function step(side) {
    point(points[points.indexOf(cursor) + side] ?? cursor);
    if (!inView().includes(cursor)) zoom(1, "plot");
  }

  function onkeydown(event) {
    const side = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const factor = { "+": 0.4, "=": 0.4, "-": 2.5, 0: Infinity }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (side) event.shiftKey ? pan(side, "plot") : step(side);
    else if (factor) factor === Infinity ? show(least, most) : zoom(factor, "plot");
    else if (event.key === "w") showWorst();
    else return;
    event.preventDefault();
  }
  let dragged = null;
  const pixel = (event) => event.clientX - plot.getBoundingClientRect().left;
  const placeAt = (at) => plot.firstChild.placeAt(at);
  function onpointerdown(event) {
    if (event.button) return;
    dragged = pixel(event);
    plot.setPointerCapture(event.pointerId);
  }
  function onpointermove(event) {
    const at = pixel(event);
    const gap = ([x]) => Math.abs(axis.place(x) - placeAt(at));
    point(inView().reduce((a, b) => (gap(a) <= gap(b) ? a : b), cursor));
    if (dragged === null) return;
    plot.firstChild.append(shape("rect", { class: "dragged", x: Math.min(at, dragged), width: Math.abs(at - dragged), height: "100%" }));
  }
  function onpointerup(event) {
    const ends = [dragged ?? pixel(event), pixel(event)].sort((a, b) => a - b);
    dragged = null;
    onpointermove(event);
    if (ends[1] - ends[0] > 8) show(...ends.map(placeAt));
  }

  const readout = h("p", { class: "readout", "aria-live": "polite" });
  const handlers = { onkeydown, onpointerdown, onpointermove, onpointerup, onpointercancel: () => (dragged = null) };
  const draw = (width, height) => sweepPlot({ points, ranges, axis }, view, cursor, width, height);
  const plot = fitted(270, draw, { ...handlers, tabindex: 0, role: "application", "aria-label": `Plot of ${key}` });
  const buttons = [
    button(worst ? "Worst range" : "Largest error", showWorst),
    button("Zoom in", () => zoom(0.4)),
    button("Zoom out", () => zoom(2.5)),
    button("Left", () => pan(-1)),
    button("Right", () => pan(1)),
    button("All inputs", () => show(least, most)),
  ];
  const node = h("div", { "data-follows": "" }, h("div", { class: "chips" }, buttons), plot, readout);
  node.follow = () => {
    const ends = address.all("zoom").find(isOwn)?.split("~", 2).map(Number);
    const wanted = ends?.every(Number.isFinite) && ends[0] < ends[1] ? ends : all;
    node.closest(".sweep")?.classList.toggle("zoomed", wanted !== all);
    if (String(wanted) === String(view)) return;
    view = wanted;
    point(inView().includes(cursor) ? cursor : (peakOf(inView()) ?? cursor));
  };
  node.follow();
  return { node, showRange };
}

const sweepKey = ({ row, check }) => `${RESULTS[row].op} on ${RESULTS[row].backend}, ${RESULTS[row].dtype}, ${check}`;

function sweepCard(sweep) {
  const ranges = rangesOf(sweep);
  const plot = sweep.points.length > 1 && zoomablePlot(sweepKey(sweep), sweep.points, ranges);
  const peakText = ({ peak }) => (peak ? `${errorText(peak[1])} at ${inputText(peak[0])}` : "");
  const row = (range) => {
    const name = plot && !Number.isNaN(range.first) ? button(range.words, () => plot.showRange(range), { class: "link", tabindex: -1 }) : range.words;
    return h("tr", {}, h("th", { scope: "row" }, name), h("td", {}, peakText(range)));
  };
  const head = h("thead", {}, h("tr", {}, headings([counted(ranges.length, "failing range"), "largest error"])));
  const table = h("div", { class: "scroll ranges" }, h("table", { class: "list" }, head, walkable(h("tbody", {}, ranges.map(row)))));
  const worst = ranges.length > 0 && h("p", { class: "worst" }, "Worst range: ", h("b", {}, ranges[0].words), ranges[0].peak && `, ${peakText(ranges[0])}`);
  return h("div", { class: "sweep" }, card([pill(sweep.state), ` ${sweepKey(sweep)}`], "", hint(sweep.line), worst, plot.node, ranges.length > 1 && table));
}

function sweepsView(results) {
  const chosen = new Set(results.map((result) => result.at));
  const sweeps = DATA.sweeps.filter((sweep) => chosen.has(sweep.row)).sort((a, b) => worstFirst(RESULTS[a.row], RESULTS[b.row]));
  return [
    hint("Drag over a plot to zoom. With the focus on it, ← and → read the points, Shift with them moves the view, + and − zoom, W shows the worst range and 0 all."),
    paged(sweeps, sweepCard, (sweep) => address.all("zoom").some((zoom) => zoom.endsWith(`~${sweepKey(sweep)}`)), 12),
  ];
}
