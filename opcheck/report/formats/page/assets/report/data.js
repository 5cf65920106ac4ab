// The report's results, as page/results.py wrote them, and the filters over them.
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
const REGIONS = new Map(DATA.regions);
// An older report has no regions, and its findings count as the most serious.
const regionRank = (region) => Math.max(DATA.regions.findIndex(([name]) => name === region), 0);

// `output` and `grad` are each an error in ULP, the name of a fault that has no size, or null.
const RESULTS = DATA.rows.map(([op, backend, dtype, state, id, output, grad, total, open, byRule, finding = null], at) => {
  const name = DATA.names;
  return {
    at, id, output, grad, total, open, finding,
    op: name[op], backend: name[backend], dtype: name[dtype], state: name[state], rank: ORDER.indexOf(name[state]),
    region: finding?.region ?? "",
    rules: byRule.map(([rule, count]) => [name[rule], count]),
    text: null,
  };
});
const FINDINGS = RESULTS.filter((result) => result.finding).sort((a, b) => a.finding.place - b.finding.place);
const GROUPS = DATA.groups;
for (const [number, own] of groupBy(FINDINGS, (result) => result.finding.group)) {
  const group = GROUPS[number];
  // The key names it in the address, and holds from one night's report to the next.
  Object.assign(group, { number, results: own, key: group.known === null ? group.title : `${group.title} (${group.known})` });
}

let details; // Parsed when first needed: it is the larger half of the page.
function factsOf(result) {
  details ??= JSON.parse($("details").textContent);
  const words = details.rows[result.at].map((number) => details.phrases[number]);
  return words.flatMap((label, at) => (at % 2 ? [] : [[label, words[at + 1]]]));
}

function ownText(result) {
  const { op, id, backend, dtype, state, region, finding } = result;
  const faults = [result.output, result.grad].filter((error) => typeof error === "string");
  const parts = [op, id, backend, dtype, STATES[state][1], region, ...faults, ...factsOf(result).flat()];
  if (finding) parts.push(finding.symptom, finding.brief, GROUPS[finding.group].title);
  return parts.join(" ").toLowerCase();
}

// A word that a finding shows about its cases together, and that none of them has alone, finds them all.
function indexWords() {
  for (const result of RESULTS) result.text = ownText(result);
  for (const group of GROUPS) {
    const shown = wordsOf([...group.facts.flat(), counted(group.count, "case")].join(" "));
    const shared = distinct(shown).filter((word) => !group.results.some((result) => result.text.includes(word)));
    for (const result of group.results) result.text += ` ${shared.join(" ")}`;
  }
}

function hasStatus(state, status) {
  if (status === "findings") return ORDER.indexOf(state) < KNOWN;
  return state === status || (status === "pass" && state === "partial");
}

// The address's filters, as a test of anything that has a backend, dtype, region, state and text.
function filter() {
  const [backend, dtype, region, status] = ["backend", "dtype", "region", "status"].map(address.get);
  const search = searchFor(address.get("q"));
  return (each) =>
    (!backend || each.backend === backend) &&
    (!dtype || each.dtype === dtype) &&
    (!region || each.region === region) &&
    (!status || hasStatus(each.state, status)) &&
    (search.isEmpty || search.matches(each.dtype, each.text));
}

function chosenResults() {
  if (address.get("q") && RESULTS[0]?.text === null) indexWords();
  return RESULTS.filter(filter());
}

function tally(results) {
  const counts = ORDER.map(() => 0);
  for (const result of results) counts[result.rank]++;
  return counts;
}

// As every other format counts: passes first, and with them those that pass in part.
function tallyParts(counts) {
  const count = (state) => counts[ORDER.indexOf(state)];
  const others = ORDER.filter((state) => !hasStatus(state, "pass")).map((state) => [state, count(state)]);
  return [["pass", count("pass") + count("partial")], ...others].filter(([, n]) => n);
}

// What a cell shows: its worst state, with the count of that state alone.
function cellOf(counts) {
  const rank = counts.findIndex(Boolean);
  const state = ORDER[rank] === "pass" && counts[ORDER.indexOf("unsupported")] ? "partial" : ORDER[rank];
  return { state, mark: (rank <= FALLBACK ? counts[rank] : "") + STATES[state][0] };
}
