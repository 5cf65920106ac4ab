// The matrix: a row for each operator, a column for each dtype on each backend.
function backendCard(backend, results) {
  const parts = tallyParts(tally(results));
  const waived = waivedText(results);
  const link = h("a", { href: address.after({ ...LOCAL, place: "open" }) }, `${waived} (${percent(elementsOf(results).share)})`);
  return card(
    backend,
    counted(results.length, "result"),
    h("div", { class: "bar" }, parts.map(([state, count]) => h("i", { class: state, style: `flex: ${count}` }))),
    h("p", { class: "counts" }, parts.map(([state, count]) => h("span", { class: `key ${state}` }, h("b", {}, whole(count)), ` ${state}`))),
    waived && h("p", { class: "counts" }, link),
  );
}

function legendOf(states, ...more) {
  const keys = ORDER.filter((state) => states.has(state)).map((state) => {
    const [mark, meaning] = STATES[state];
    return h("span", {}, h("span", { class: `cell ${state}` }, mark), meaning);
  });
  return h("p", { class: "legend" }, keys, more.map((words) => h("span", {}, words)));
}

// Operators with findings stand as their findings do, and the others follow by name.
function operatorsOf(results) {
  const places = new Map();
  for (const { group } of entriesOf(results)) if (group.known === null && !places.has(group.op)) places.set(group.op, places.size);
  const operators = [...groupBy(results, (result) => result.op)].map(([op, own]) => {
    return { op, own, place: places.get(op) ?? places.size + Math.min(tally(own).findIndex(Boolean), FALLBACK + 1) };
  });
  return operators.sort((a, b) => (address.get("sort") === "name" ? 0 : a.place - b.place) || (a.op < b.op ? -1 : 1));
}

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
  const [anyOpen, anyRegion] = [results.some((result) => result.open), Boolean(regionText(results))];
  const row = ({ op, own }) => {
    const cells = groupBy(own, (result) => `${result.backend}\n${result.dtype}`);
    const boxes = columns.map(({ backend, dtype, edge }) => {
      const inside = cells.get(`${backend}\n${dtype}`);
      if (!inside) return h("td", { class: edge });
      const { state, mark } = cellOf(tally(inside));
      const title = `${op} on ${backend}, ${dtype}\n${tallyText(inside)}`;
      const attributes = { class: `cell ${state}`, title, "aria-label": `${mark} ${title}`, tabindex: -1 };
      return h("td", { class: edge }, button(mark, () => openPanel({ op, on: backend, in: dtype }, inside), attributes));
    });
    const { open, total } = elementsOf(own);
    const name = button(op, () => openPanel({ op }, own), { class: "link", tabindex: -1 });
    const share = anyOpen && h("td", { class: "first share" }, open ? percent(open / Math.max(total, open)) : "");
    return h("tr", {}, h("th", { scope: "row" }, name), boxes, share, anyRegion && h("td", { class: "first last regions" }, regionText(own)));
  };
  const used = new Set(results.map((result) => result.state));
  if (used.has("pass") && used.has("unsupported")) used.add("partial");
  const byName = address.get("sort") === "name";
  const order = button(`operator, ${byName ? "by name" : "worst first"} ▾`, () => address.go({ sort: byName ? "" : "name" }), { class: "link", id: "sort" });
  const head = h(
    "thead",
    {},
    h("tr", {}, h("td"), blocks.map((block) => h("th", { colspan: block.dtypes.length, class: "first" }, block.backend))),
    h(
      "tr",
      {},
      h("th", {}, order),
      columns.map(({ dtype, short, edge }) => h("th", { class: edge, title: dtype }, h("span", {}, short))),
      anyOpen && h("th", { class: "first share", title: DATA.waivedMeaning }, "open"),
      anyRegion && h("th", { class: "first regions" }, "failing, by region"),
    ),
  );
  const spacing = columns.length > 36 ? "dense" : columns.length > 18 ? "" : "roomy";
  return [
    h("div", { class: "cards" }, blocks.map(({ backend }) => backendCard(backend, byBackend.get(backend)))),
    legendOf(used, "Numbers count cases. A cell opens them; the arrow keys move among cells."),
    h("div", { class: "scroll" }, h("table", { class: `matrix ${spacing}` }, head, walkable(growingBody(operatorsOf(results), row)))),
  ];
}
