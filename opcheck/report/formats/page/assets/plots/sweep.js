// A sweep's error against its input, between two inputs.

// Inputs span every exponent of both signs. This axis is logarithmic on each side, and linear only among the least.
function inputAxis(points) {
  const least = points.reduce((size, [x]) => (x ? Math.min(size, Math.abs(x)) : size), 1);
  return { place: (x) => Math.asinh(x / least), input: (place) => Math.sinh(place) * least };
}

// The roundest input within `slack` of a place on the axis.
function roundInput(axis, place, slack) {
  const x = axis.input(place);
  const power = Math.sign(x) * Number(`1e${Math.round(Math.log10(Math.abs(x)))}`);
  const rounded = Array.from({ length: 9 }, (_, digits) => Number(x.toPrecision(digits + 1)));
  return [0, Math.sign(x), power, ...rounded].find((each) => Math.abs(axis.place(each) - place) <= slack) ?? x;
}

function inputText(x, digits = 9) {
  const near = Number(x.toPrecision(digits));
  return near && (Math.abs(near) >= 1e5 || Math.abs(near) < 1e-3) ? near.toExponential().replace("+", "") : String(near);
}

const errorText = (ulp) => (ulp === null ? "NaN or infinite" : `${amount(ulp)} ULP`);

// A double logarithm keeps 0.5 and 2 ULP apart beside an error of 1e9.
function errorAxis(plot, errors) {
  const lift = (ulp) => Math.log1p(Math.log1p(ulp));
  const unbounded = errors.includes(null);
  const [ceiling, most] = [plot.top + (unbounded ? 26 : 0), largest(errors, 1)];
  const y = (ulp) => (ulp === null ? plot.top : plot.bottom - (lift(ulp) / lift(most)) * (plot.bottom - ceiling));
  let last = Infinity;
  for (const ulp of [0, 0.5, 1, 2, 10, 100, 1e4, 1e6, 1e9, 1e18]) {
    if (last - y(ulp) > 16 && y(ulp) - y(most) > 16) plot.row((last = y(ulp)), ulp ? amount(ulp) : "0");
  }
  plot.row(y(most), amount(most));
  if (unbounded) plot.row(plot.top, "nan, inf");
  return y;
}

// The SVG has `placeAt`, which gives the place on the axis under a pixel.
function sweepPlot({ points, ranges, axis }, [low, high], cursor, width, height) {
  const plot = frame(width, height, "error in ULP against the input");
  const [start, span, across] = [axis.place(low), axis.place(high) - axis.place(low), plot.right - plot.left];
  const x = (input) => plot.left + Math.min(1, Math.max(0, (axis.place(input) - start) / span)) * across;
  const shown = points.filter(([input]) => low <= input && input <= high);
  const y = errorAxis(plot, shown.map(([, ulp]) => ulp));

  const count = 2 * Math.floor(across / 210) + 1 + 2 * (across < 420);
  let free = 0;
  for (let at = 0; at < count; at++) {
    const tick = roundInput(axis, start + ((at + 0.5) / count) * span, span / count / 2.5);
    const half = 3.8 * inputText(tick).length;
    if (x(tick) - half < free || x(tick) + half > width) continue;
    plot.upright(x(tick), "grid");
    plot.column(x(tick), inputText(tick));
    free = x(tick) + half + 6;
  }
  for (const { first, last } of ranges.filter((range) => range.first <= high && range.last >= low)) {
    plot.svg.append(shape("rect", { class: "band", x: x(first) - 1, width: x(last) - x(first) + 2, y: plot.top, height: plot.bottom - plot.top }));
  }
  for (const [input, ulp] of shown) {
    const fails = ulp === null || ranges.some(({ first, last }) => first <= input && input <= last);
    plot.svg.append(shape("circle", { class: `mark ${fails ? "mismatch" : "pass"}`, cx: x(input), cy: y(ulp), r: shown.length > 150 ? 2 : 3 }));
  }
  if (shown.includes(cursor)) plot.svg.append(shape("circle", { class: "cursor", cx: x(cursor[0]), cy: y(cursor[1]), r: 7 }));
  plot.svg.placeAt = (pixel) => start + Math.min(1, Math.max(0, (pixel - plot.left) / across)) * span;
  return plot.svg;
}
