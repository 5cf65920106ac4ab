// The trend: each report's counts, gains, losses and versions, as page/nights.py wrote them, under the filters.
const NIGHTS = DATA.trend?.nights ?? [];
// Results that are alike, with their count and largest passing error in each report.
const KINDS = (DATA.trend?.kinds ?? []).map(([words, counts, errors]) => {
  const [op, backend, dtype, state, region, fault] = words.map((number) => DATA.trend.names[number]);
  const text = [op, backend, dtype, STATES[state][1], region, fault].join(" ").toLowerCase();
  return { op, backend, dtype, state, region, text, counts, errors };
});

function nightTally(kinds, night) {
  const counts = ORDER.map(() => 0);
  for (const kind of kinds) counts[ORDER.indexOf(kind.state)] += kind.counts[night];
  return counts;
}

// A case that moved is kept if the filters keep what it was, or what it became.
function movesAmong(kept) {
  return NIGHTS.flatMap(({ moves }, night) =>
    moves
      .filter(([, before, after]) => kept.has(KINDS[before]) || kept.has(KINDS[after]))
      .map(([name, before, after, count]) => ({ name, night, count, kind: KINDS[after ?? before] })),
  );
}

function moveWords(moves) {
  return DATA.trend.moves.map((name, at) => {
    const count = sum(moves.filter((move) => move.name === name).map((move) => move.count));
    return count > 0 && [h("span", { class: `key move ${at < 2 ? "pass" : "mismatch"}` }, `${whole(count)} ${name}`), " "];
  });
}

const isNew = (night, at) => night > 0 && NIGHTS[night].versions[at] !== NIGHTS[night - 1].versions[at];

// `lines` has, by state, a count for each report: null where the backend did not run.
function trendPlot(lines, label, fromZero) {
  return fitted(180, (width, height) => {
    const plot = frame(width, height, label);
    const counts = [...lines.values()].flat().filter((count) => count !== null);
    const [least, most] = [fromZero ? 0 : Math.min(...counts), largest(counts)];
    const unit = 10 ** Math.floor(Math.log10(Math.max(most - least, 1)));
    const bottom = Math.floor(least / unit) * unit;
    const range = Math.max(Math.ceil((most - bottom) / unit / 2), 1) * 2 * unit;
    const x = (night) => plot.left + 8 + (night / (NIGHTS.length - 1)) * (plot.right - plot.left - 16);
    const y = (count) => plot.bottom - ((count - bottom) / range) * (plot.bottom - plot.top);
    for (const count of [bottom, bottom + range / 2, bottom + range]) plot.row(y(count), whole(count));
    const stride = Math.ceil((NIGHTS.length * 30) / (plot.right - plot.left));
    NIGHTS.forEach(({ versions }, night) => {
      if (versions.some((_, at) => isNew(night, at))) plot.upright(x(night), "release");
      if (night % stride === 0) plot.column(x(night), String(night + 1));
    });
    for (const [state, line] of lines) {
      const steps = line.map((n, at) => (n === null ? "" : `${(line[at - 1] ?? null) === null ? "M" : "L"}${x(at)},${y(n)}`));
      plot.svg.append(shape("path", { class: `trace ${state}`, d: steps.join("") }));
      line.forEach((count, night) => {
        const tip = shape("title", {}, `${NIGHTS[night].name}: ${count} ${state}`);
        if (count !== null) plot.svg.append(shape("circle", { class: `mark ${state}`, cx: x(night), cy: y(count), r: 3.5 }, tip));
      });
    }
    return plot.svg;
  });
}

function backendTrend(backend, kinds, moves) {
  const tallies = NIGHTS.map(({ backends }, night) => (backends.includes(backend) ? new Map(tallyParts(nightTally(kinds, night))) : null));
  const states = ["pass", ...ORDER].filter((state, at) => (state !== "pass" || !at) && tallies.some((counts) => counts?.has(state)));
  const chart = (title, wanted, fromZero) => {
    const lines = new Map(states.filter(wanted).map((state) => [state, tallies.map((counts) => counts && (counts.get(state) ?? 0))]));
    const keys = h("p", { class: "counts" }, [...lines.keys()].map((state) => h("span", { class: `key ${state}` }, state)));
    return lines.size > 0 && card(title, backend, trendPlot(lines, "report; dashed at new versions", fromZero), keys);
  };
  const row = ({ name, started, finished, versions }, night) => {
    const numbers = states.map((state) => h("td", { class: "number" }, tallies[night] ? whole(tallies[night].get(state) ?? 0) : "–"));
    const used = versions.map((value, at) => {
      const words = `${DATA.trend.versions[at]} ${value || "(none)"}`;
      return (value || isNew(night, at)) && [h(isNew(night, at) ? "b" : "span", { class: "move" }, words), " "];
    });
    const when = dotted([started.slice(0, 16).replace("T", " "), !finished && "unfinished"]);
    const title = h("th", { scope: "row" }, `${night + 1}. ${name}`, h("small", { class: "symptom" }, when));
    return h("tr", {}, title, numbers, h("td", {}, moveWords(moves.filter((move) => move.night === night))), h("td", {}, used));
  };
  const head = h("tr", {}, headings(["report"]), headings(states, { class: "number" }), headings(["since the one before", "versions"]));
  const table = h("table", { class: "list nights" }, h("thead", {}, head), h("tbody", {}, NIGHTS.map(row).reverse()));
  const charts = [chart("Findings", (state) => state !== "pass" && ORDER.indexOf(state) <= KNOWN, true), chart("Passes", (state) => state === "pass", false)];
  return h("section", {}, h("h2", {}, backend), h("div", { class: "cards charts" }, charts), scrolling(`Reports of ${backend}`, table));
}

// Each operator and backend whose cases or accuracy moved, the most cases first.
function moversTable(kinds, moves) {
  const keyOf = ({ op, backend }) => `${backend}\n${op}`;
  const movesOf = groupBy(moves, (move) => keyOf(move.kind));
  const movers = [...groupBy(kinds, keyOf)].flatMap(([key, own]) => {
    const cells = NIGHTS.map((_, night) => {
      const [counts, error] = [nightTally(own, night), largest(own.map((kind) => kind.errors[night]), -1)];
      return sum(counts) ? { ...cellOf(counts), counts, error } : null;
    });
    const errors = cells.filter((cell) => cell?.error >= 0).map((cell) => cell.error);
    const drifted = largest(errors) >= Math.max(DATA.trend.drift * Math.min(...errors), Math.min(...errors) + 1);
    const differs = distinct(cells.filter(Boolean).map((cell) => cell.mark)).length > 1;
    const moved = movesOf.get(key) ?? [];
    return moved.length || drifted || differs ? [{ own, cells, moved, size: sum(moved.map((move) => move.count)) }] : [];
  });
  if (!movers.length) return hint("None.");
  const box = (cell, night) => {
    if (!cell) return h("td");
    const title = `${NIGHTS[night].name}: ${dotted(tallyParts(cell.counts).map(([state, n]) => `${whole(n)} ${state}`))}`;
    return h("td", {}, h("span", { class: `cell ${cell.state}`, title }, hasStatus(cell.state, "pass") && cell.error >= 0 ? amount(cell.error) : cell.mark));
  };
  const row = ({ own: [{ op, backend }], cells, moved }) =>
    h("tr", {}, h("th", { scope: "row" }, h("span", { class: "name" }, op, " ", h("small", {}, backend))), cells.map(box), h("td", { class: "first last regions" }, moveWords(moved)));
  const head = h("tr", {}, headings(["operator", ...NIGHTS.map((_, night) => String(night + 1))]), h("th", { class: "first regions" }, "in all"));
  const table = h("table", { class: "matrix roomy movers" }, h("thead", {}, head), growingBody(movers.sort((a, b) => b.size - a.size), row));
  const used = new Set(movers.flatMap(({ cells }) => cells.map((cell) => cell?.state)));
  return [
    legendOf(used, "A column for each report. A passing cell gives the largest error in ULP, and any other counts its worst status."),
    h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": "Operators that moved" }, table),
  ];
}

function trendView() {
  const kinds = KINDS.filter(filter());
  const searched = address.get("q") && hint("Here the search goes by operator, backend, dtype, status, region and fault. Earlier reports keep no more.");
  if (!kinds.length) return [searched, hint("No result matches.")];
  const moves = movesAmong(new Set(kinds));
  return [
    searched,
    [...groupBy(kinds, (kind) => kind.backend)].map(([backend, own]) => backendTrend(backend, own, moves.filter((move) => move.kind.backend === backend))),
    h("h2", {}, "Operators that moved"),
    moversTable(kinds, moves),
  ];
}
