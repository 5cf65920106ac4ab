// The diff page: keep the operators that hold every word of the search.
document.getElementById("search").addEventListener("input", (event) => {
  const words = event.target.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const section of document.querySelectorAll(".section")) {
    const operators = [...section.querySelectorAll("tbody")];
    for (const body of operators) {
      body.hidden = !words.every((word) => body.dataset.words.includes(word));
    }
    section.hidden = operators.every((body) => body.hidden);
    section.open ||= words.length > 0;
  }
});
