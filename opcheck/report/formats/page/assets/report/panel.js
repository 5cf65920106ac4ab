// The side panel: the cases behind a cell, an operator or a finding. The filters apply to it too.
// In the address, `op` opens it; `on`, `in`, `of` and `only` narrow it to a backend, a dtype, a finding or waived elements.
const PANEL = ["op", "on", "in", "of", "only"];
const NO_PANEL = Object.fromEntries([...PANEL, "case"].map((name) => [name, ""]));

function openPanel(what, results) {
  const [first] = [...results].sort(worstFirst);
  address.go({ ...NO_PANEL, ...what, case: first.rank <= FALLBACK ? caseKey(first) : "" });
}

const closePanel = () => address.go(NO_PANEL);

function drawPanel(chosen) {
  const [op, backend, dtype, key, only] = PANEL.map(address.get);
  if (!op) {
    $("panel").close();
    return $("panel").replaceChildren();
  }
  const results = chosen.filter(
    (result) =>
      result.op === op &&
      (!backend || result.backend === backend) &&
      (!dtype || result.dtype === dtype) &&
      (!key || GROUPS[result.finding?.group]?.key === key) &&
      (!only || isWaived(result)),
  );
  const title = key || `${op}${backend && ` on ${backend}`}${dtype && `, ${dtype}`}${only && ": open and excused elements"}`;
  const plot = results.length > 1 && histogram(results, errorOf, (result) => result.finding);
  const close = button("Close", closePanel, { class: "button close" });
  const body = results.length ? [resultsView(results), plot && card("Accuracy", "", plot)] : hint("No result matches.");
  $("panel").replaceChildren(h("div", {}, close, h("h2", { id: "panel-title" }, title), body));
  if (!$("panel").open) $("panel").showModal();
  $("panel").scrollTop = 0;
  close.focus();
}

$("panel").addEventListener("click", (event) => event.target === $("panel") && closePanel());
// Escape closes it without asking.
$("panel").addEventListener("close", () => !$("panel").open && address.get("op") && closePanel());
