// What a search means: every word is in the text, in any letter case.
const SPELLINGS = new Map(Object.entries(JSON.parse($("spellings").textContent)));
// These also begin the names of other dtypes.
for (const word of ["float", "int"]) SPELLINGS.delete(word);

// Without the punctuation around them, so that a phrase can be pasted from the page.
const wordsOf = (text) =>
  text.toLowerCase().split(/\s+/).filter(Boolean).map((word) => word.replace(/^[("']+|[,;:)"']+$/g, "") || word);

// A dtype must be the subject's own, in any spelling, or a whole word of its text: float16 is not bfloat16,
// and bf16 is not a part of a digest. Of several dtypes, any will do.
function searchFor(query) {
  const dtypeOf = (word) => SPELLINGS.get(word.replace(/^torch\./, ""));
  const [named, words] = [wordsOf(query).filter(dtypeOf), wordsOf(query).filter((word) => !dtypeOf(word))];
  const dtypes = named.map(dtypeOf);
  const mention = new RegExp(`\\b(${named.join("|").replaceAll(".", "\\.")})\\b`);
  const matches = (dtype, text) =>
    words.every((word) => text.includes(word)) && (!dtypes.length || dtypes.includes(dtype) || mention.test(text));
  return { isEmpty: !named.length && !words.length, dtypes, matches };
}
