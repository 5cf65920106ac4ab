// The findings: one entry for each defect, under the region in which it fails, the most serious first.

// Each entry is made of just the cases that the filters keep, so that its example and command are of those.
function entriesOf(results) {
  const found = results.filter((result) => result.finding).sort((a, b) => a.finding.place - b.finding.place);
  const entries = [...groupBy(found, (result) => result.finding.group)].map(([number, own]) => ({ group: GROUPS[number], own, example: own[0] }));
  const isMild = (entry) => entry.example.state === "imprecise";
  return entries.sort((a, b) => regionRank(a.example.region) - regionRank(b.example.region) || isMild(a) - isMild(b) || a.group.number - b.group.number);
}

function findingItem({ group, own, example }) {
  const present = new Set(own.map((result) => result.dtype));
  const dtypes = DATA.dtypes.filter(([name]) => present.has(name));
  const cases = `${whole(own.length)} of ${whole(group.count)} under the filters, in ${dtypes.map(([name]) => name).join(", ")}`;
  const body = () => [
    factList(own.length === group.count ? group.facts : [["cases", cases], ...factsOf(example)]),
    button(`See ${counted(own.length, "case")}`, () => openPanel({ op: group.op, of: group.key }, own)),
  ];
  const name = h("span", {}, h("b", {}, group.op), group.title.slice(group.op.length), h("small", { class: "symptom" }, example.finding.symptom));
  const side = dotted([counted(own.length, "case"), dtypes.map(([, short]) => short).join(" ")]);
  return item("finding", group.key, [pill(example.state), name, h("small", {}, side)], body);
}

function findingsView(results) {
  const entries = entriesOf(results);
  if (!entries.length) return hint("No findings here.");
  const byPart = groupBy(entries, ({ group, example }) => (group.known === null ? example.region : "known"));
  const parts = ["", ...REGIONS.keys(), "known"].filter((name) => byPart.has(name)).map((name) => {
    const own = byPart.get(name);
    const title = name === "known" ? "Known issues" : name ? name[0].toUpperCase() + name.slice(1) : "Worst first";
    const count = [counted(own.length, "finding"), REGIONS.get(name)].filter(Boolean).join(" ");
    const note = `${count}, in ${counted(sum(own.map((entry) => entry.own.length)), "case")}`;
    const heading = h("h2", { tabindex: -1 }, title, " ", h("small", {}, note));
    const jump = () => {
      heading.scrollIntoView();
      heading.focus();
    };
    const list = paged(own, findingItem, (entry) => address.all("finding").includes(entry.group.key));
    return { chip: button([h("b", {}, whole(own.length)), ` ${name || "new"}`], jump), section: h("section", {}, heading, list) };
  });
  const chips = h("nav", { class: "chips", "aria-label": "Findings by region" }, parts.map((part) => part.chip));
  return [parts.length > 1 && chips, parts.map((part) => part.section)];
}
