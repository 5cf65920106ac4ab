// Open and excused elements: their sums over any results, and the tab that lists them.
function elementsOf(results) {
  const sum = { total: 0, open: 0, excused: 0, rules: new Map() };
  for (const { total, open, rules } of results) {
    sum.total += total;
    sum.open += open;
    sum.excused += Math.max(rules.reduce((all, [, count]) => all + count, 0) - open, 0);
    for (const [rule, count] of rules) sum.rules.set(rule, (sum.rules.get(rule) ?? 0) + count);
  }
  return { ...sum, share: (sum.open + sum.excused) / Math.max(sum.total, sum.open + sum.excused, 1) };
}

function percent(share) {
  if (share > 0 && share < 0.0001) return "<0.01%";
  return share > 0.99 && share < 1 ? ">99%" : `${Number((100 * share).toPrecision(2))}%`;
}

function waivedText(results) {
  const sum = elementsOf(results);
  const kinds = ["open", "excused"].filter((kind) => sum[kind]).map((kind) => `${whole(sum[kind])} ${kind}`);
  return kinds.length ? `${kinds.join(" and ")} of ${counted(sum.total, "element")}` : "";
}

const rulesText = ({ rules }) => [...rules].sort((a, b) => b[1] - a[1]).map(([rule, count]) => `${rule} ${whole(count)}`).join(", ");
const isWaived = (result) => result.open > 0 || result.rules.length > 0;

function waivedView(results) {
  const entries = [...groupBy(results, (result) => `${result.backend}\n${result.op}`).values()]
    .filter((own) => own.some(isWaived))
    .map((own) => ({ own, sum: elementsOf(own) }))
    .sort((a, b) => b.sum.share - a.sum.share);
  if (!entries.length) return hint("No element is open or excused here.");
  const number = (tag) => (words) => h(tag, { class: "number" }, words);
  const line = (name, backend, sum) => {
    const numbers = [...[sum.open, sum.excused, sum.total].map(whole), percent(sum.share)];
    return h("tr", {}, h("th", {}, name), h("td", {}, backend), numbers.map(number("td")), h("td", {}, rulesText(sum)));
  };
  const row = ({ own, sum }) => {
    const [{ op, backend }] = own;
    const onclick = () => drillDown(`${op} on ${backend}: open and excused elements`, own.filter(isWaived));
    return line(h("button", { class: "link", onclick }, h("code", {}, op)), backend, sum);
  };
  const numbers = ["open", "excused", "elements", "share"].map(number("th"));
  const head = h("tr", {}, h("th", {}, "operator"), h("th", {}, "backend"), numbers, h("th", {}, "by rule"));
  const totals = [...groupBy(results, (result) => result.backend)].map(([backend, own]) => line("All", backend, elementsOf(own)));
  return [hint(DATA.waivedMeaning), h("table", { class: "list waived" }, h("thead", {}, head, totals), growingBody(entries, row))];
}
