// The diff and standard pages: their rows are written out, and the address says which of them show.
const ROWS = [...document.querySelectorAll("tr[data-dtype]")];
const FOLDS = [...document.querySelectorAll("details[data-key]")];
const FOLDS_BY_KEY = groupBy(FOLDS, (fold) => fold.dataset.key);
const OPEN_AT_FIRST = new Set(FOLDS.filter((fold) => fold.open));
const TEXTS = new Map();

// A diff has each line twice: over all its cases, and again for each dtype and region, with an example of its own.
function showRows() {
  const search = searchFor(address.get("q"));
  const narrow = Boolean(search.dtypes.length || address.get("dtype") || address.get("region"));
  const set = FILTERS.filter((name) => name !== "q" && address.get(name));
  for (const row of ROWS) {
    if (!search.isEmpty && !TEXTS.has(row)) TEXTS.set(row, `${row.textContent} ${row.dataset.words ?? ""}`.toLowerCase());
    row.hidden =
      row.dataset.over === (narrow ? "all" : "some") ||
      set.some((name) => row.dataset[name] !== address.get(name)) ||
      !(search.isEmpty || search.matches(row.dataset.dtype, TEXTS.get(row)));
  }
  const filtered = FILTERS.some(address.get);
  for (const section of document.querySelectorAll("details.section")) {
    const shown = [...section.querySelectorAll("tr[data-dtype]:not([hidden])")];
    section.hidden = !shown.length;
    section.querySelector(".kept").textContent = filtered ? `${whole(sum(shown.map((row) => Number(row.dataset.count))))} shown of ` : "";
  }
  const count = ROWS.filter((row) => !row.hidden).length;
  $("found").textContent = !filtered ? "" : count ? `${counted(count, "row")} shown.` : "Nothing matches.";
}

const opensUnasked = (fold) => OPEN_AT_FIRST.has(fold) || (fold.id && (fold.id === address.place || FILTERS.some(address.get)));

document.querySelector("main").addEventListener("click", (event) => {
  const fold = event.target.closest("summary")?.parentNode;
  if (!fold?.dataset.key) return;
  event.preventDefault();
  const { key } = fold.dataset;
  const without = (name) => address.all(name).filter((each) => each !== key);
  const [name, other] = fold.open ? ["shut", "open"] : ["open", "shut"];
  address.go({ [other]: without(other), [name]: [...without(name), fold.open === Boolean(opensUnasked(fold)) ? key : ""] });
});

let filteredBy;
address.follow(() => {
  showFilters();
  const filters = JSON.stringify(FILTERS.map(address.get));
  if (filters !== filteredBy) showRows();
  filteredBy = filters;
  const [open, shut] = [new Set(address.all("open")), new Set(address.all("shut"))];
  for (const fold of FOLDS) fold.open = open.has(fold.dataset.key) || (opensUnasked(fold) && !shut.has(fold.dataset.key));
});

const target = () => FOLDS_BY_KEY.get(address.all("open").at(-1))?.find((fold) => fold.offsetParent) ?? $(address.place);
target()?.scrollIntoView();
for (const tile of document.querySelectorAll("a.tile")) {
  tile.addEventListener("click", (event) => {
    event.preventDefault();
    const place = tile.hash.slice(1);
    address.go({ place, shut: address.all("shut").filter((key) => key !== place) });
    $(place).scrollIntoView();
    $(place).firstElementChild.focus();
  });
}
