// How many results have which largest error.
const ULP_EDGES = [0, 0.5, 1, 2, 4, 16, 64, 256, 1e3, 1e4, 1e6, Infinity];
const ULP_LABELS = ["exact", ...["0.5", "1", "2", "4", "16", "64", "256", "1e3", "1e4", "1e6"].map((edge) => `≤ ${edge} ULP`), "> 1e6 ULP"];

// A row for each size of error, then one for each fault that has no size. Bars grow with the count's logarithm.
function histogram(results, errorOf, isWrong) {
  const bins = new Map(ULP_LABELS.map((label) => [label, [0, 0]]));
  for (const result of results) {
    const [error, wrong] = [errorOf(result), Boolean(isWrong(result))];
    if (error === null) continue;
    const sized = () => (wrong && !error ? "wrong values" : ULP_LABELS[ULP_EDGES.findIndex((edge) => error <= edge)]);
    const label = typeof error === "string" ? error : sized();
    if (!bins.has(label)) bins.set(label, [0, 0]);
    bins.get(label)[Number(wrong)]++;
  }
  const most = largest([...bins.values()].flat());
  if (!most) return null;
  const bar = (count, wrong) => {
    const style = `width: ${(60 * Math.log1p(count)) / Math.log1p(most)}%`;
    return h("td", {}, count ? [h("i", { class: wrong ? "mismatch" : "pass", style }), whole(count)] : null);
  };
  const rows = [...bins].filter(([, counts]) => sum(counts)).map(([label, counts]) => h("tr", {}, h("th", { scope: "row" }, label), counts.map(bar)));
  return h("table", { class: "histogram" }, h("thead", {}, h("tr", {}, headings(["largest error", "passes", "findings"]))), h("tbody", {}, rows));
}

function accuracyView(results) {
  const byBackend = groupBy(results, (result) => result.backend);
  const charts = DATA.backends.flatMap((backend) =>
    [["output", "outputs"], ["grad", "gradients"]].map(([side, title]) => {
      const plot = histogram(byBackend.get(backend) ?? [], (result) => result[side], (result) => result.finding?.wrong.includes(side));
      return plot && card(backend, title, plot);
    }),
  );
  const passing = results.filter((result) => !result.finding && errorOf(result) > 1);
  const loosest = [...groupBy(passing, (result) => `${result.backend}\n${result.op}`).values()]
    .map((own) => own.reduce((a, b) => (errorOf(b) > errorOf(a) ? b : a)))
    .sort((a, b) => errorOf(b) - errorOf(a));
  return [
    hint("Results by their largest error, or by a fault that has no size. Where terms cancel, a right result can be many ULP off."),
    h("div", { class: "cards charts" }, charts),
    loosest.length > 0 && [h("h2", {}, "The largest errors that pass"), loosest.slice(0, 20).map(resultItem)],
  ];
}
