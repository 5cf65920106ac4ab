// The plots, as SVG. Errors and counts span many decades, so most scales are logarithmic.
function frame(width, height, label) {
  const svg = shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label });
  const plot = { svg, left: 52, right: width - 16, top: 12, bottom: height - 38 };
  plot.text = (x, y, anchor, words) => svg.append(shape("text", { x, y, "text-anchor": anchor }, words));
  plot.row = (y, words) => {
    svg.append(shape("line", { class: "grid", x1: plot.left, x2: plot.right, y1: y, y2: y }));
    plot.text(plot.left - 6, y + 4, "end", words);
  };
  plot.column = (x, words, anchor = "middle") => plot.text(x, plot.bottom + 15, anchor, words);
  plot.mark = (tag, state, attributes, tip) =>
    svg.append(shape(tag, { class: `mark ${state}`, ...attributes }, shape("title", {}, tip)));
  plot.text((plot.left + plot.right) / 2, height - 4, "middle", label);
  return plot;
}

const ULP_EDGES = [0, 0.5, 1, 2, 4, 16, 64, 256, 1e3, 1e4, 1e6, Infinity];
const ULP_LABELS = ["0", "≤0.5", "≤1", "≤2", "≤4", "≤16", "≤64", "≤256", "≤1e3", "≤1e4", "≤1e6", "more"];

// How many results have which largest error. Passes and findings stand side by side in each bin.
function histogram(results, errorOf, isWrong, width = 600) {
  const bins = ULP_EDGES.map(() => ({ pass: 0, mismatch: 0 }));
  for (const result of results) {
    const error = errorOf(result);
    if (error === null) continue;
    bins[ULP_EDGES.findIndex((edge) => error <= edge)][isWrong(result) ? "mismatch" : "pass"]++;
  }
  const most = largest(bins.flatMap(Object.values));
  if (!most) return null;
  const plot = frame(width, 180, "largest error of a result, in ULP");
  const decades = Math.max(1, Math.ceil(Math.log10(most)));
  const y = (count) => plot.bottom - ((Math.log10(count) + 0.4) / (decades + 0.4)) * (plot.bottom - plot.top);
  for (let power = 0; power <= decades; power++) plot.row(y(10 ** power), whole(10 ** power));
  const step = (plot.right - plot.left) / bins.length;
  bins.forEach((bin, at) => {
    const bars = Object.entries(bin).filter(([, count]) => count);
    const middle = plot.left + (at + 0.5) * step;
    plot.column(middle, ULP_LABELS[at]);
    bars.forEach(([state, count], side) => {
      const x = middle + (side - bars.length / 2) * step * 0.4;
      const tip = `${counted(count, state === "pass" ? "passing result" : "finding")}: ${ULP_LABELS[at]} ULP`;
      plot.mark("rect", state, { x, y: y(count), width: step * 0.38, height: plot.bottom - y(count), rx: 2 }, tip);
    });
  });
  return plot.svg;
}

// Error against input. Each sign gets half of the axis, with the exponent growing away from zero.
function sweepPlot(sweep) {
  const plot = frame(1200, 270, "input");
  const exponents = sweep.curve.filter(([x]) => x).map(([x]) => Math.log10(Math.abs(x)));
  const low = Math.min(0, ...exponents) - 0.3;
  const high = Math.max(1, ...exponents);
  const [middle, half] = [(plot.left + plot.right) / 2, (plot.right - plot.left) / 2];
  const reach = (input) => Math.min(1, Math.max(0, (Math.log10(Math.abs(input)) - low) / (high - low)));
  const x = (input) => middle + Math.sign(input) * reach(input) * half;

  // A double logarithm keeps 0.5 and 2 ULP apart beside an error of 1e9.
  const lift = (ulp) => Math.log1p(Math.log1p(ulp));
  const unbounded = sweep.curve.some(([, ulp]) => ulp === null);
  const ceiling = plot.top + (unbounded ? 22 : 0);
  const most = largest(sweep.curve.map(([, ulp]) => ulp), 1);
  const y = (ulp) => (ulp === null ? plot.top : plot.bottom - (lift(ulp) / lift(most)) * (plot.bottom - ceiling));
  let last = Infinity;
  for (const ulp of [0, 0.5, 1, 2, 10, 100, 1e4, 1e6, 1e9, 1e18].filter((tick) => tick <= most)) {
    if (last - y(ulp) > 14) plot.row((last = y(ulp)), ulp ? amount(ulp) : "0 ULP");
  }
  if (unbounded) plot.row(plot.top, "nan, inf");

  const stride = Math.ceil((high - low) / 9);
  plot.column(middle, "0");
  for (let power = Math.floor(high / stride) * stride; power >= low + stride * 0.7; power -= stride) {
    const words = power ? `1e${power}` : "1";
    plot.column(x(10 ** power), words);
    plot.column(x(-(10 ** power)), `-${words}`);
  }
  const number = (value) => Number(typeof value === "string" ? value.replace("inf", "Infinity") : value);
  const ranges = sweep.failing.map((ends) => ends.map(number).sort((a, b) => a - b));
  for (const [first, final] of ranges.filter((ends) => !ends.some(Number.isNaN))) {
    const band = { x: x(first) - 1, width: x(final) - x(first) + 2, y: plot.top, height: plot.bottom - plot.top };
    plot.svg.append(shape("rect", { class: "band", ...band }));
  }
  for (const [input, ulp] of sweep.curve) {
    const fails = ulp === null || ranges.some(([first, final]) => first <= input && input <= final);
    const tip = `near ${amount(input)}: ${ulp === null ? "not finite" : `${amount(ulp)} ULP`}`;
    plot.mark("circle", fails ? "mismatch" : "pass", { cx: x(input), cy: y(ulp), r: 2.2 }, tip);
  }
  return plot.svg;
}

// Findings of one backend in each report; null where the backend did not run.
function trendPlot(counts, reports) {
  const plot = frame(600, 170, "findings in each report, known ones included");
  const most = largest(counts, 1);
  const unit = 10 ** Math.floor(Math.log10(most));
  const top = Math.ceil(most / unit / 2) * 2 * unit;
  const x = (at) => plot.left + 8 + (at / (counts.length - 1)) * (plot.right - plot.left - 16);
  const y = (count) => plot.bottom - (count / top) * (plot.bottom - plot.top);
  for (const count of [0, top / 2, top]) plot.row(y(count), whole(count));
  const steps = counts.map((n, at) => (n === null ? "" : `${(counts[at - 1] ?? null) === null ? "M" : "L"}${x(at)},${y(n)}`));
  plot.svg.append(shape("path", { class: "trace fallback", d: steps.join("") }));
  counts.forEach((count, at) => {
    const tip = `${reports[at][0]}: ${count}`;
    if (count !== null) plot.mark("circle", "fallback", { cx: x(at), cy: y(count), r: 3.5 }, tip);
  });
  const day = ([name, started]) => started.slice(0, 10) || name;
  plot.column(plot.left, day(reports[0]), "start");
  plot.column(plot.right, day(reports.at(-1)), "end");
  return plot.svg;
}
