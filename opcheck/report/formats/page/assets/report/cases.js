// One result as a row that opens, and several as a line of counts.
const pill = (state) => h("span", { class: `pill ${state}` }, state === "partial" ? "pass, in part" : state);
const caseKey = (result) => `${result.id} on ${result.backend}`;

// The larger error of outputs and gradients; but a fault that has no size, if either has one.
function errorOf({ output, grad }) {
  if (typeof output === "string" || grad === null) return output;
  return typeof grad === "string" || output === null ? grad : Math.max(output, grad);
}

// New findings by region and then as their entries are listed; known ones; then the rest by their error.
function worstFirst(a, b) {
  if (!a.finding || !b.finding) return a.rank - b.rank || (errorOf(b) ?? 0) - (errorOf(a) ?? 0);
  const known = (a.state === "known") - (b.state === "known");
  return known || regionRank(a.region) - regionRank(b.region) || a.finding.group - b.finding.group || a.finding.place - b.finding.place;
}

function factList(facts) {
  const rows = facts.map(([label, value]) => [h("dt", {}, label), h("dd", { class: label === "rerun" ? "command" : null }, value)]);
  return [h("dl", {}, rows), facts.some(([label]) => label === "rerun") && h("button", { class: "button copy" }, "Copy command")];
}

function resultItem(result) {
  const error = errorOf(result);
  const brief = result.finding ? result.finding.brief : error !== null && `${amount(error)} ULP`;
  const side = dotted([result.backend, result.region, brief !== result.state && brief, waivedText([result])]);
  // A finding's own lines give its error.
  const errors = result.finding ? [] : ["output", "grad"].filter((name) => result[name] !== null);
  const body = () =>
    factList([
      ["operator", `${result.op} on ${result.backend}, ${result.dtype}`],
      ...errors.map((name) => [name, `largest error ${amount(result[name])} ULP`]),
      ...factsOf(result),
    ]);
  return item("case", caseKey(result), [pill(result.state), h("code", {}, result.id), h("small", {}, side)], body);
}

function resultList(results) {
  const isOpen = (result) => address.query.has("case") && address.all("case").includes(caseKey(result));
  return paged([...results].sort(worstFirst), resultItem, isOpen);
}

function regionText(results) {
  const found = groupBy(results.filter((result) => result.region && result.rank < KNOWN), (result) => result.region);
  return [...REGIONS.keys()].filter((name) => found.has(name)).map((name) => `${whole(found.get(name).length)} ${name}`).join(", ");
}

function tallyText(results) {
  const counts = tally(results);
  const partial = counts[ORDER.indexOf("partial")];
  const parts = tallyParts(counts).map(([state, n]) => `${whole(n)} ${state}${state === "pass" && partial ? ` (${whole(partial)} in part)` : ""}`);
  const regions = regionText(results);
  return dotted([regions && `Failing by region: ${regions}`, ...parts, waivedText(results)]);
}

const resultsView = (results) => [hint(tallyText(results)), resultList(results)];
