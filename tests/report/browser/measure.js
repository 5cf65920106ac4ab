// What on the page, as it now is, would be hard to read: too faint by WCAG 2 AA, too small, or cut off at the side.
() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const known = new Map();
  function luminance(layers) {
    if (known.has(String(layers))) return known.get(String(layers));
    for (const colour of ["#fff", ...layers]) {
      pen.fillStyle = colour;
      pen.fillRect(0, 0, 1, 1);
    }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((c) => c / 255).map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    known.set(String(layers), 0.2126 * r + 0.7152 * g + 0.0722 * b);
    return known.get(String(layers));
  }
  const ground = (node) => (node ? [...ground(node.parentElement), getComputedStyle(node).backgroundColor] : []);
  const faults = new Set();
  let [least, measured] = [21, 0];
  function needs(ratio, node, colour, under = []) {
    const layers = [...ground(node), ...under];
    const [dark, light] = [luminance(layers), luminance([...layers, colour])].sort((a, b) => a - b);
    const contrast = (light + 0.05) / (dark + 0.05);
    if (ratio === 4.5) least = Math.min(least, contrast);
    if (contrast < ratio) faults.add(`${node.tagName}.${node.getAttribute("class")}: contrast ${contrast.toFixed(2)}`);
    measured++;
  }
  for (const node of document.body.querySelectorAll("*")) {
    if (!node.checkVisibility() || node.matches("title, option")) continue;
    const style = getComputedStyle(node);
    if (node.matches("input, select, .button")) needs(3, node, style.borderTopColor);
    if (node.matches(".mark")) needs(3, node, style.fill);
    if (node.matches("input")) needs(4.5, node, getComputedStyle(node, "::placeholder").color);
    if (![...node.childNodes].some((child) => child.nodeType === Node.TEXT_NODE && child.data.trim())) continue;
    needs(4.5, node, node.matches("text") ? style.fill : style.color);
    for (const stop of style.backgroundImage.match(/(rgb|color)\(.*?\)/g) ?? []) needs(4.5, node, style.color, [stop]);
    const scale = node.matches("text") ? node.getScreenCTM().a : 1;
    if (parseFloat(style.fontSize) * scale < 12) faults.add(`${node.textContent}: ${style.fontSize}`);
    const box = node.getBoundingClientRect();
    if ((box.left < 0 || box.right > innerWidth) && !node.closest(".scroll, .wide")) faults.add(`${node.textContent}: cut off`);
  }
  if (document.documentElement.scrollWidth > innerWidth) faults.add("the page scrolls sideways");
  return { faults: [...faults], least, measured };
}
