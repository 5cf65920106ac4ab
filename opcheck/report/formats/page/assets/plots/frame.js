// What the plots share. They are SVG drawn at the width that they have, so their text keeps its size.
function frame(width, height, label) {
  const svg = shape("svg", { width, height, role: "img", "aria-label": label });
  const plot = { svg, left: 58, right: width - 14, top: 14, bottom: height - 40 };
  plot.text = (x, y, anchor, words) => svg.append(shape("text", { x, y, "text-anchor": anchor }, words));
  plot.row = (y, words) => {
    svg.append(shape("line", { class: "grid", x1: plot.left, x2: plot.right, y1: y, y2: y }));
    plot.text(plot.left - 6, y + 4, "end", words);
  };
  plot.column = (x, words, anchor = "middle") => plot.text(x, plot.bottom + 17, anchor, words);
  plot.upright = (x, kind) => svg.append(shape("line", { class: kind, x1: x, x2: x, y1: plot.top, y2: plot.bottom }));
  plot.text(width / 2, height - 5, "middle", label);
  return plot;
}

// Holds what `draw(width)` gives, and draws it again when the width changes or `redraw` is called.
function fitted(height, draw, attributes = {}) {
  const node = h("div", { class: "plot", style: `height: ${height}px`, ...attributes });
  node.redraw = () => node.clientWidth && node.replaceChildren(draw(node.clientWidth, height));
  new ResizeObserver(node.redraw).observe(node);
  return node;
}
