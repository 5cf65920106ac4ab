// A watched program: a row for each module, a column for each step, and in each cell the largest error.
const WATCH = DATA.watch;

function errorCell(name, [column, calls, wrong, error, op]) {
  const size = error === null ? "NaN or infinity" : `${amount(error)} epsilons`;
  const title = `${name}, step ${WATCH.steps[column]}: ${size} in ${op}. ${counted(calls, "call")}, ${whole(wrong)} wrong`;
  const mark = error === null ? "NaN" : error >= 1e3 ? error.toExponential(0).replace("+", "") : String(Number(error.toPrecision(2)));
  // Each doubling up to 32 is a shade darker. What is wrong is red, whatever its size.
  const shade = 4 + 5 * Math.min(Math.log2(1 + (error ?? 0)), 5);
  const style = wrong ? null : `background: color-mix(in srgb, var(--accent) ${shade}%, var(--paper)); color: var(--ink)`;
  return h("span", { class: `cell ${wrong ? "mismatch" : "pass"}`, title, style }, wrong ? `! ${mark}` : mark);
}

function modulesView() {
  const search = searchFor(address.get("q"));
  const onlyWrong = address.get("status") && hasStatus("mismatch", address.get("status"));
  const rows = WATCH.modules.filter(
    ([name, cells]) =>
      (search.isEmpty || search.matches("", [name, ...distinct(cells.map((cell) => cell[4]))].join(" ").toLowerCase())) &&
      (!onlyWrong || cells.some((cell) => cell[2])),
  );
  if (!rows.length) return hint("No module matches.");
  const row = ([name, cells]) => {
    const byColumn = new Map(cells.map((cell) => [cell[0], cell]));
    const boxes = WATCH.steps.map((_, column) => h("td", {}, byColumn.has(column) && errorCell(name, byColumn.get(column))));
    return h("tr", {}, h("th", { scope: "row" }, h("span", { class: "name" }, name)), boxes);
  };
  const head = h("tr", {}, headings(["module, by step", ...WATCH.steps]));
  const table = h("table", { class: "matrix roomy modules" }, h("thead", {}, head), growingBody(rows, row));
  return [
    hint(`${WATCH.meaning} A cell has the largest of its calls, and a ! if one of them is wrong.`),
    h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": "Error by module and step" }, table),
  ];
}

// Above the findings: each defect's earliest call, the answer first, then where NaN and infinities began.
function answerView(results) {
  const entry = ([state, title, facts], open) => {
    const where = facts.find(([label]) => label === "where")?.[1];
    const name = h("span", {}, h("b", {}, title), h("small", { class: "symptom" }, where));
    return h("details", { class: "item", open: open ? "" : null }, h("summary", {}, pill(state), name, h("small")), h("div", { class: "body" }, factList(facts)));
  };
  const section = (title, entries, open) => entries.length > 0 && h("section", {}, h("h2", {}, title), entries.map((each) => entry(each, open)));
  return [
    section("Earliest wrong call", WATCH.defects.slice(0, 1), true),
    section("Other defects, by their earliest calls", WATCH.defects.slice(1), false),
    section("NaN and infinities", WATCH.origins, !WATCH.defects.length),
    h("section", {}, h("h2", {}, "Error by module and step"), modulesView(results)),
  ];
}
