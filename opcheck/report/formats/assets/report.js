// The report page: filters choose the results, and the current tab draws them.
const DATA = JSON.parse($("data").textContent);
// State -> [mark, meaning], in the order that decides what a cell shows. A letter follows a count.
const STATES = {
  crash: ["C", "crash"],
  timeout: ["T", "timeout"],
  error: ["E", "error"],
  mismatch: ["!", "mismatch"],
  imprecise: ["i", "imprecise"],
  known: ["k", "known issue"],
  fallback: ["F", "fallback to the CPU"],
  partial: ["✓", "pass, but some unsupported"],
  pass: ["✓", "pass"],
  unsupported: ["n/a", "unsupported"],
  skipped: ["–", "skipped"],
};
const ORDER = Object.keys(STATES);
const [KNOWN, FALLBACK] = [ORDER.indexOf("known"), ORDER.indexOf("fallback")];
const RESULTS = DATA.rows.map(([op, backend, dtype, state, id, output, grad, wrong, group, about, total, open, byRule], at) => {
  const name = DATA.names;
  const rank = ORDER.indexOf(name[state]);
  const elements = { total, open, rules: byRule.map(([rule, count]) => [name[rule], count]) };
  return { at, ...elements, op: name[op], backend: name[backend], dtype: name[dtype], rank, id, output, grad, wrong, group, about: name[about] };
});

const pill = (state) => h("span", { class: `pill ${state}` }, state === "partial" ? "pass, in part" : state);
const errorOf = (result) => (result.output === null ? result.grad : Math.max(result.output, result.grad ?? 0));
const worstFirst = (a, b) => a.rank - b.rank || (errorOf(b) ?? 0) - (errorOf(a) ?? 0);
const dotted = (parts) => parts.filter(Boolean).join(" · ");
const hint = (words) => h("p", { class: "hint" }, words);
const card = (title, note, ...body) => h("div", { class: "card" }, h("h2", {}, title, " ", h("small", {}, note)), body);

let details; // Parsed when a result is first opened: it is the larger half of the page.
function factsOf(result) {
  details ??= JSON.parse($("details").textContent);
  const words = details.rows[result.at].map((number) => details.phrases[number]);
  const errors = ["output", "grad"].filter((side) => result[side] !== null);
  return [
    ["operator", `${result.op} on ${result.backend}, ${result.dtype}`],
    ...errors.map((side) => [side, `largest finite error ${amount(result[side])} ULP`]),
    ...words.flatMap((label, at) => (at % 2 ? [] : [[label, words[at + 1]]])),
  ];
}

function resultList(results) {
  const draw = (result, at) => {
    const error = errorOf(result);
    const side = h("small", {}, dotted([result.backend, error !== null && `${amount(error)} ULP`, waivedText([result])]));
    const open = $("panel").open && result === sorted[0] && at === 0 && result.rank <= FALLBACK;
    return item([pill(ORDER[result.rank]), h("code", {}, result.id), side], () => factList(factsOf(result)), open);
  };
  const sorted = [...results].sort(worstFirst);
  return paged(sorted, draw);
}

function drillDown(title, results) {
  const panel = $("panel");
  panel.showModal();
  const plot = histogram(results, errorOf, (result) => result.group >= 0, 790);
  const close = h("button", { class: "button close", onclick: () => panel.close() }, "Close");
  const chart = plot && results.length > 1 ? card("Accuracy", "results by error; findings in red", plot) : null;
  panel.replaceChildren(h("div", {}, close, h("h2", {}, title), hint(tallyText(results)), chart, resultList(results)));
  panel.scrollTop = 0;
  close.focus();
}

function tally(results) {
  const counts = ORDER.map(() => 0);
  for (const result of results) counts[result.rank]++;
  return counts;
}

function tallyText(results) {
  return dotted([...tally(results).map((n, rank) => n && `${whole(n)} ${STATES[ORDER[rank]][1]}`), waivedText(results)]);
}

function cellOf(results) {
  const counts = tally(results);
  const rank = counts.findIndex(Boolean);
  const state = ORDER[rank] === "pass" && counts[ORDER.indexOf("unsupported")] ? "partial" : ORDER[rank];
  return { state, mark: (rank <= FALLBACK ? counts[rank] : "") + STATES[state][0] };
}

let alphabetical = false;
function matrixView(results) {
  const byBackend = groupBy(results, (result) => result.backend);
  const blocks = DATA.backends.filter((name) => byBackend.has(name)).map((backend) => {
    const present = new Set(byBackend.get(backend).map((result) => result.dtype));
    return { backend, dtypes: DATA.dtypes.filter(([name]) => present.has(name)) };
  });
  const columns = blocks.flatMap(({ backend, dtypes }) =>
    dtypes.map(([dtype, short], at) => {
      const edge = `${at === 0 ? "first" : ""} ${at === dtypes.length - 1 ? "last" : ""}`;
      return { backend, dtype, short, edge };
    }),
  );
  const operators = [...groupBy(results, (result) => result.op)].map(([op, own]) => {
    return { op, own, rank: Math.min(tally(own).findIndex(Boolean), FALLBACK + 1) };
  });
  operators.sort((a, b) => (alphabetical ? 0 : a.rank - b.rank) || (a.op < b.op ? -1 : 1));

  const anyOpen = results.some((result) => result.open);
  const openHead = anyOpen ? h("th", { class: "first share", title: DATA.waivedMeaning }, "open") : null;
  const row = ({ op, own }) => {
    const cells = groupBy(own, (result) => `${result.backend}\n${result.dtype}`);
    const boxes = columns.map(({ backend, dtype, edge }) => {
      const inside = cells.get(`${backend}\n${dtype}`);
      if (!inside) return h("td", { class: edge });
      const { state, mark } = cellOf(inside);
      const where = `${op} on ${backend}, ${dtype}`;
      const button = { class: `cell ${state}`, title: `${where}\n${tallyText(inside)}` };
      return h("td", { class: edge }, h("button", { ...button, onclick: () => drillDown(where, inside) }, mark));
    });
    const { open, total } = elementsOf(own);
    const share = anyOpen ? h("td", { class: "first share" }, open ? percent(open / Math.max(total, open)) : "") : null;
    return h("tr", {}, h("th", {}, h("button", { class: "link", onclick: () => drillDown(op, own) }, op)), boxes, share);
  };
  const used = new Set(tally(results).flatMap((count, rank) => (count ? [ORDER[rank]] : [])));
  if (used.has("pass") && used.has("unsupported")) used.add("partial");
  const resort = () => {
    alphabetical = !alphabetical;
    render();
  };
  const order = h("button", { class: "link", onclick: resort }, `operator, ${alphabetical ? "by name" : "worst first"} ▾`);
  const head = h(
    "thead",
    {},
    h("tr", {}, h("th"), blocks.map((block) => h("th", { colspan: block.dtypes.length, class: "first" }, block.backend))),
    h("tr", {}, h("th", {}, order), columns.map(({ dtype, short, edge }) => h("th", { class: edge, title: dtype }, h("span", {}, short))), openHead),
  );
  const spacing = columns.length > 36 ? "dense" : columns.length > 18 ? "" : "roomy";
  const legend = ORDER.filter((state) => used.has(state)).map((state) => {
    const [mark, meaning] = STATES[state];
    return h("span", {}, h("span", { class: `cell ${state}` }, mark), meaning);
  });
  return [
    h("p", { class: "legend" }, legend, h("span", {}, "Numbers count cases. Click a cell to see them.")),
    h("div", { class: "scroll" }, h("table", { class: `matrix ${spacing}` }, head, growingBody(operators, row))),
  ];
}

function findingsView(results) {
  const groups = [...groupBy(results, (result) => result.group)].filter(([number]) => number >= 0);
  if (!groups.length) return hint("No findings here.");
  groups.sort(([a], [b]) => a - b);
  return paged(groups, (entry) => {
    const [group, own] = [DATA.groups[entry[0]], entry[1]];
    const name = [h("b", {}, group.op), ` on ${group.backend}: ${group.kind}`, h("br"), h("small", {}, group.symptom)];
    const every = () => drillDown(`${group.op} on ${group.backend}: ${group.kind}`, own);
    const body = () => [factList(group.facts), h("button", { class: "button", onclick: every }, `See ${counted(own.length, "case")}`)];
    const summary = [pill(group.state), h("span", {}, name), h("small", {}, counted(own.length, "case"))];
    return item(summary, body, entry === groups[0]);
  });
}

function accuracyView(results) {
  const byBackend = groupBy(results, (result) => result.backend);
  const charts = DATA.backends.flatMap((backend) =>
    [["output", "outputs"], ["grad", "gradients"]].map(([side, title], bit) => {
      const plot = histogram(byBackend.get(backend) ?? [], (result) => result[side], (result) => result.wrong & (1 << bit));
      return plot && card(backend, title, plot);
    }),
  );
  const passing = results.filter((result) => result.group < 0 && errorOf(result) > 1);
  const loosest = [...groupBy(passing, (result) => `${result.backend}\n${result.op}`).values()]
    .map((own) => own.reduce((a, b) => (errorOf(b) > errorOf(a) ? b : a)))
    .sort((a, b) => errorOf(b) - errorOf(a));
  return [
    hint("Results by their largest finite error, passes in green and findings in red. Where terms cancel, a right result can be many ULP off."),
    h("div", { class: "cards charts" }, charts),
    loosest.length ? [h("h2", {}, "The largest errors that pass"), resultList(loosest.slice(0, 20))] : null,
  ];
}

function sweepsView(results) {
  const chosen = new Set(results.map((result) => result.at));
  const draw = (sweep) => {
    const { op, backend, dtype } = RESULTS[sweep.row];
    const title = [pill(sweep.state), ` ${op} on ${backend}, ${dtype}, ${sweep.check}`];
    const fails = sweep.failingText ? hint(`Fails on ${sweep.failingText}`) : null;
    return h("div", { class: "sweep" }, card(title, sweep.line, fails, sweep.curve.length ? sweepPlot(sweep) : null));
  };
  return paged(DATA.sweeps.filter((sweep) => chosen.has(sweep.row)), draw, 12);
}

function trendView() {
  const { reports, table, findings, movers } = DATA.trend;
  const wanted = (backend) => [backend, ""].includes($("backend").value);
  const charts = Object.entries(findings).filter(([backend]) => wanted(backend));
  const shown = movers.filter(([op, backend]) => wanted(backend) && searchWords().every((word) => op.toLowerCase().includes(word)));
  const box = (cell, at) => {
    if (!cell) return h("td");
    const [state, count, ulp] = cell;
    const mark = count ? count + STATES[state][0] : ulp === null || state === "fallback" ? STATES[state][0] : amount(ulp);
    return h("td", {}, h("span", { class: `cell ${state}`, title: `${reports[at][0]}: ${STATES[state][1]}` }, mark));
  };
  const head = h("tr", {}, h("th"), reports.map(([name], at) => h("th", { title: name }, String(at + 1))));
  const row = ([op, backend, cells]) => h("tr", {}, h("th", {}, op, " ", h("small", {}, backend)), cells.map(box));
  const strip = h("div", { class: "scroll" }, h("table", { class: "matrix" }, h("thead", {}, head), growingBody(shown, row)));
  const line = (cells, at) => h("tr", {}, [at ? String(at) : "", ...cells].map((cell) => h(at ? "td" : "th", {}, cell)));
  return [
    h("div", { class: "cards charts" }, charts.map(([backend, counts]) => card(backend, "", trendPlot(counts, reports)))),
    h("h2", {}, "Operators that moved"),
    shown.length ? [hint("A column for each report. Green cells give the largest error in ULP, the others count findings."), strip] : hint("None."),
    h("h2", {}, "Reports"),
    h("table", { class: "list" }, table.map(line)),
  ];
}

const TABS = new Map(
  [
    DATA.sweeps.length && ["sweeps", "Sweeps", sweepsView],
    ["matrix", "Matrix", matrixView],
    ["findings", `Findings (${whole(DATA.groups.length)})`, findingsView],
    ["results", "Results", (results) => [hint(tallyText(results)), resultList(results)]],
    RESULTS.some(isWaived) && ["open", "Open and excused", waivedView],
    ["accuracy", "Accuracy", accuracyView],
    DATA.trend && ["trend", "Trend", trendView],
    ["run", "Run", () => null],
  ]
    .filter(Boolean)
    .map(([name, title, view]) => [name, { view, link: h("a", { href: `#${name}` }, title) }]),
);

const searchWords = () => $("search").value.toLowerCase().split(/\s+/).filter(Boolean);

function chosenResults() {
  const [words, backend, dtype, state] = [searchWords(), $("backend").value, $("dtype").value, $("state").value];
  return RESULTS.filter((result) => {
    if ((backend && result.backend !== backend) || (dtype && result.dtype !== dtype)) return false;
    if (state && (state === "findings" ? result.rank >= KNOWN : ORDER[result.rank] !== state)) return false;
    if (words.length) result.text ??= `${result.op} ${result.id} ${result.backend} ${result.about} ${result.rules.map(([rule]) => rule)}`.toLowerCase();
    return words.every((word) => result.text.includes(word));
  });
}

function render() {
  const current = TABS.has(location.hash.slice(1)) ? location.hash.slice(1) : [...TABS.keys()][0];
  for (const [name, { link }] of TABS) link.toggleAttribute("aria-current", name === current);
  $("about").hidden = current !== "run";
  const results = chosenResults();
  const empty = !results.length && current !== "run" && current !== "trend";
  $("view").replaceChildren(h("div", {}, empty ? hint("No result matches.") : TABS.get(current).view(results)));
}

const present = new Set(RESULTS.map((result) => ORDER[result.rank]));
$("tabs").append(...[...TABS.values()].map(({ link }) => link));
$("backend").append(...DATA.backends.map((name) => new Option(name, name)));
$("dtype").append(...DATA.dtypes.map(([name]) => new Option(name, name)));
$("state").append(...ORDER.filter((state) => present.has(state)).map((state) => new Option(STATES[state][1], state)));
let pending;
$("filters").addEventListener("input", () => {
  clearTimeout(pending);
  pending = setTimeout(render, 80);
});
$("panel").addEventListener("click", (event) => event.target === $("panel") && $("panel").close());
addEventListener("hashchange", render);
render();
