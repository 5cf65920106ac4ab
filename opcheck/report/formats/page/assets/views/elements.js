// Open and excused elements: their sums over any results, and the tab that lists them.
function elementsOf(results) {
  const all = { total: 0, open: 0, excused: 0, rules: new Map() };
  for (const { total, open, rules } of results) {
    all.total += total;
    all.open += open;
    all.excused += Math.max(sum(rules.map(([, count]) => count)) - open, 0);
    for (const [rule, count] of rules) all.rules.set(rule, (all.rules.get(rule) ?? 0) + count);
  }
  return { ...all, share: (all.open + all.excused) / Math.max(all.total, all.open + all.excused, 1) };
}

function percent(share) {
  if (share > 0 && share < 0.0001) return "<0.01%";
  return share > 0.99 && share < 1 ? ">99%" : `${Number((100 * share).toPrecision(2))}%`;
}

function waivedText(results) {
  const all = elementsOf(results);
  const kinds = ["open", "excused"].filter((kind) => all[kind]).map((kind) => `${whole(all[kind])} ${kind}`);
  return kinds.length ? `${kinds.join(" and ")} of ${counted(all.total, "element")}` : "";
}

const rulesText = ({ rules }) => [...rules].sort((a, b) => b[1] - a[1]).map(([rule, count]) => `${rule} ${whole(count)}`).join(", ");
const isWaived = (result) => result.open > 0 || result.rules.length > 0;

function waivedView(results) {
  const entries = [...groupBy(results, (result) => `${result.backend}\n${result.op}`).values()]
    .filter((own) => own.some(isWaived))
    .map((own) => ({ own, all: elementsOf(own) }))
    .sort((a, b) => b.all.share - a.all.share);
  if (!entries.length) return hint("No element is open or excused here.");
  const number = (tag) => (words) => h(tag, { class: "number" }, words);
  const line = (name, backend, all) => {
    const numbers = [...[all.open, all.excused, all.total].map(whole), percent(all.share)];
    return h("tr", {}, h("th", {}, name), h("td", {}, backend), numbers.map(number("td")), h("td", {}, rulesText(all)));
  };
  const row = ({ own, all }) => {
    const [{ op, backend }] = own;
    const onclick = () => openPanel({ op, on: backend, only: "waived" }, own.filter(isWaived));
    return line(h("button", { class: "link", onclick, tabindex: -1 }, h("code", {}, op)), backend, all);
  };
  const numbers = ["open", "excused", "elements", "share"].map(number("th"));
  const head = h("tr", {}, h("th", {}, "operator"), h("th", {}, "backend"), numbers, h("th", {}, "by rule"));
  const totals = [...groupBy(results, (result) => result.backend)].map(([backend, own]) => line("All", backend, elementsOf(own)));
  const table = h("table", { class: "list waived" }, h("thead", {}, head, totals), walkable(growingBody(entries, row)));
  return [hint(DATA.waivedMeaning, " The arrow keys move among operators."), scrolling("Open and excused elements", table)];
}
