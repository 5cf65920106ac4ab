// Long lists and large tables, which draw only a part of themselves and can be walked by keyboard.
// A node marked `data-follows` has its `follow` called at each change of the address.

// A page at a time. It draws as far as the last item that the address has open.
function paged(items, draw, isOpen = () => false, size = 100) {
  const list = h("div");
  const more = button("", () => extend(1)?.querySelector("summary, button")?.focus(), { class: "button more" });
  function extend(pages) {
    const shown = list.children.length;
    for (const each of items.slice(shown, shown + pages * size)) list.append(draw(each));
    more.hidden = list.children.length >= items.length;
    more.textContent = `Show more (${whole(items.length - list.children.length)} left)`;
    return list.children[shown];
  }
  const node = h("div", { "data-follows": "" }, list, more);
  node.follow = () => {
    const missing = Math.max(items.findLastIndex(isOpen), 0) + 1 - list.children.length;
    if (missing > 0) extend(Math.ceil(missing / size));
  };
  node.follow();
  return node;
}

// A row that is open while the address has `key` under `name`. It builds its body when first opened.
function item(name, key, summary, body) {
  const onclick = (event) => {
    event.preventDefault();
    address.toggle(name, key);
  };
  const node = h("details", { class: "item", "data-follows": "" }, h("summary", { onclick }, summary));
  node.follow = () => {
    node.open = address.all(name).includes(key);
    if (node.open && node.children.length === 1) node.append(h("div", { class: "body" }, body()));
  };
  node.follow();
  return node;
}

// A table's body that grows as its end scrolls into view: laying out 10,000 cells at once takes seconds.
function growingBody(items, draw, size = 45) {
  const body = h("tbody");
  const watcher = new IntersectionObserver((entries) => entries.some((entry) => entry.isIntersecting) && extend());
  function extend() {
    watcher.disconnect();
    body.append(...items.slice(body.rows.length, body.rows.length + size).map(draw));
    if (body.rows.length < items.length) for (const row of [...body.rows].slice(-10)) watcher.observe(row);
  }
  body.addEventListener("focusin", ({ target }) => target.closest("tr").nextSibling || extend());
  extend();
  return body;
}

// Makes a table's body one stop for Tab, with the arrow keys moving among its buttons. They start at tabindex -1.
function walkable(body) {
  let stop = body.querySelector("button");
  if (stop) stop.tabIndex = 0;
  body.addEventListener("focusin", ({ target }) => {
    stop.tabIndex = -1;
    (stop = target).tabIndex = 0;
  });
  body.addEventListener("keydown", (event) => {
    const cell = event.target.closest("td, th");
    const row = [...cell.parentNode.cells];
    const column = [...body.rows].map((each) => each.cells[cell.cellIndex]);
    const after = (cells) => cells.slice(cells.indexOf(cell) + 1);
    const ahead = {
      ArrowRight: () => after(row),
      ArrowLeft: () => after(row.reverse()),
      ArrowDown: () => after(column),
      ArrowUp: () => after(column.reverse()),
      Home: () => row,
      End: () => row.reverse(),
    }[event.key];
    if (!ahead || event.altKey || event.metaKey) return;
    event.preventDefault();
    ahead().find((each) => each.querySelector("button"))?.querySelector("button").focus();
  });
  return body;
}
