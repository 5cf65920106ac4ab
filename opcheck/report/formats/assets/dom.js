// Building blocks. Strings become text nodes and never markup, so no name can inject any.
const $ = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child !== null) node.append(child);
  return node;
}

const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const WHOLE = new Intl.NumberFormat("en");
const whole = (n) => WHOLE.format(n);
const counted = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;
const largest = (numbers, least = 0) => numbers.reduce((a, b) => Math.max(a, b ?? a), least);

function amount(n) {
  if (n !== 0 && (Math.abs(n) >= 1e5 || Math.abs(n) < 1e-3)) {
    return Number(n.toPrecision(2)).toExponential().replace("+", "");
  }
  return whole(Number(n.toPrecision(3)));
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

// A long list, drawn a page at a time.
function paged(items, draw, size = 100) {
  const list = h("div");
  let shown = 0;
  const more = h("button", { class: "button more", onclick: extend });
  function extend() {
    list.append(...items.slice(shown, (shown += size)).map(draw));
    more.hidden = shown >= items.length;
    more.textContent = `Show more (${whole(Math.max(items.length - shown, 0))} left)`;
  }
  extend();
  return [list, more];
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
  extend();
  return body;
}

// A row that builds its body when it is first opened.
function item(summary, body, open = false) {
  const node = h("details", { class: "item", open: open ? "" : null }, h("summary", {}, summary));
  const build = () => node.children.length === 1 && node.append(h("div", { class: "body" }, body()));
  node.addEventListener("toggle", build);
  if (open) build();
  return node;
}

function factList(facts) {
  const rows = facts.map(([label, value]) => [
    h("dt", {}, label),
    h("dd", { class: label === "rerun" ? "command" : null }, value),
  ]);
  const rerun = facts.find(([label]) => label === "rerun");
  async function copy({ target }) {
    await navigator.clipboard.writeText(rerun[1]);
    target.textContent = "Copied";
  }
  const copyable = rerun && navigator.clipboard;
  return [h("dl", {}, rows), copyable ? h("button", { class: "button", onclick: copy }, "Copy command") : null];
}
