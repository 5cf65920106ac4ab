// The search box and the filters, each tied to its name in the address, and the buttons that copy a command.
const FIELDS = [...document.querySelectorAll("#filters [name]")];
const FILTERS = FIELDS.map((field) => field.name);
const filterValues = () => Object.fromEntries(FIELDS.map((field) => [field.name, field.value]));

let typing;
function applyFilters(gesture) {
  clearTimeout(typing);
  address.go(filterValues(), gesture);
}

$("filters").addEventListener("input", ({ target }) => {
  if (target !== $("search")) return applyFilters(null);
  clearTimeout(typing);
  typing = setTimeout(applyFilters, 120, "search");
});
$("search").addEventListener("change", () => {
  applyFilters("search");
  address.gesture = null;
});
$("clear").addEventListener("click", () => {
  address.go(Object.fromEntries(FILTERS.map((name) => [name, ""])));
  $("search").focus();
});
$("unfold").addEventListener("click", () => $("unfold").setAttribute("aria-expanded", $("filters").classList.toggle("unfolded")));

function showFilters() {
  clearTimeout(typing);
  for (const field of FIELDS) {
    const value = address.get(field.name);
    // A link may be from another report. Its filter still shows, and matches nothing.
    if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value, value));
    if (field.value !== value) field.value = value;
    if (field.options) field.hidden = field.options.length < 2;
  }
  const set = FILTERS.filter((name) => name !== "q").map(address.get).filter(Boolean);
  $("unfold").textContent = set.length ? `Filters: ${set.join(", ")}` : "Filters";
  $("clear").hidden = !FILTERS.some(address.get);
}

// Where the browser gives the page no clipboard, the command is left selected.
document.addEventListener("click", async ({ target }) => {
  if (!target.matches(".copy")) return;
  const command = target.parentNode.querySelector(".command");
  getSelection().selectAllChildren(command);
  const copied = await navigator.clipboard?.writeText(command.textContent).then(() => true, () => false);
  target.textContent = copied ? "Copied" : "Selected: copy it with your keyboard";
});
