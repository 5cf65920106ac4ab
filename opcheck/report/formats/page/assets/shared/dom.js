// Building blocks. Strings become text nodes and never markup, so no name can inject any.
const $ = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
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
  return Math.abs(n) < 1 ? String(Number(n.toPrecision(3))) : whole(Number(n.toPrecision(3)));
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

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const distinct = (items) => [...new Set(items)];
const dotted = (parts) => parts.filter(Boolean).join(" · ");
const hint = (...words) => h("p", { class: "hint" }, words);
const card = (title, note, ...body) => h("div", { class: "card" }, h("h2", {}, title, " ", h("small", {}, note)), body);
const button = (words, onclick, attributes = {}) => h("button", { class: "button", onclick, ...attributes }, words);
const headings = (names, attributes = {}) => names.map((name) => h("th", attributes, name));
// A table that may be wider than the window. It takes the focus, so that the arrow keys can scroll it.
const scrolling = (label, table) => h("div", { class: "wide", tabindex: 0, role: "group", "aria-label": label }, table);
