// The report page: the address chooses a tab and the results, and the tab's view draws them.
const TABS = new Map(
  [
    WATCH && ["program", "Program", answerView],
    DATA.sweeps.length && ["sweeps", "Sweeps", sweepsView],
    ["findings", "Findings", findingsView],
    ["matrix", "Matrix", matrixView],
    ["results", "Results", resultsView],
    RESULTS.some(isWaived) && ["open", "Open and excused", waivedView],
    !WATCH && ["accuracy", "Accuracy", accuracyView],
    DATA.trend && ["trend", "Trend", trendView],
    ["run", "Run", () => null],
  ]
    .filter(Boolean)
    .map(([name, title, view]) => [name, { view, link: h("a", {}, title) }]),
);
const FIRST_TAB = WATCH ? "program" : DATA.sweeps.length ? "sweeps" : FINDINGS.some((result) => result.rank < KNOWN) ? "findings" : "matrix";
// What belongs to one tab, and is left behind with it.
const LOCAL = { ...NO_PANEL, finding: "", zoom: "", sort: "" };

// Whether these names have other values than when they were last asked about.
const asked = new Map();
function changed(...names) {
  const [key, values] = [names.join(), JSON.stringify(names.map((name) => (name === "place" ? address.place : address.all(name))))];
  return asked.get(key) !== values && Boolean(asked.set(key, values));
}

let chosen;
function draw() {
  const current = TABS.has(address.place) ? address.place : FIRST_TAB;
  showFilters();
  if (changed(...FILTERS)) {
    chosen = chosenResults();
    const count = entriesOf(chosen).filter((entry) => entry.group.known === null).length;
    TABS.get("findings").link.textContent = `Findings (${whole(count)})`;
    $("found").textContent = FILTERS.some(address.get) ? `${whole(chosen.length)} of ${counted(RESULTS.length, "result")} kept.` : "";
  }
  for (const [place, { link }] of TABS) {
    link.href = address.after({ ...LOCAL, place });
    link.ariaCurrent = place === current ? "page" : null;
  }
  if (changed("place", "sort", ...FILTERS)) {
    const focused = document.activeElement.id;
    const empty = !chosen.length && !["run", "trend", "program"].includes(current);
    $("about").hidden = current !== "run";
    $("view").replaceChildren(h("div", {}, empty ? hint("No result matches.") : TABS.get(current).view(chosen)));
    if (focused) $(focused)?.focus();
  }
  if (changed(...PANEL, ...FILTERS)) drawPanel(chosen);
  for (const node of document.querySelectorAll("[data-follows]")) node.follow();
}

function offer(name, present, all, label = (value) => value) {
  const values = new Set(present);
  $(name).append(...all.filter((value) => values.has(value)).map((value) => new Option(label(value), value)));
}

// An earlier night may have had what tonight's report has not.
const everything = [...RESULTS, ...KINDS];
const valuesOf = (field) => distinct(everything.map((each) => each[field]));
$("tabs").append(...[...TABS.values()].map(({ link }) => link));
offer("backend", valuesOf("backend"), distinct([...DATA.backends, ...valuesOf("backend")]));
offer("dtype", valuesOf("dtype"), distinct([...DATA.dtypes.map(([name]) => name), ...valuesOf("dtype")]));
offer("region", valuesOf("region"), [...REGIONS.keys()]);
offer("status", valuesOf("state"), ORDER, (state) => STATES[state][1]);
address.follow(draw);

// Whoever follows a link sees what it has open, or is told that this report lacks it.
const linked = [...($("panel").open ? $("panel") : $("view")).querySelectorAll(".item[open], .sweep.zoomed")].at(-1);
if (linked) linked.scrollIntoView({ block: "nearest" });
else if (address.get("finding") || address.get("case")) {
  const missing = address.get("finding") || address.get("case");
  $("view").prepend(h("p", { class: "warning" }, `The link is to “${missing}”, which is not among these results.`));
}
