// Return the layout errors of the page. `isNarrow` lets a wide table scroll, and a nonzero
// `pageHeight` is the height in pixels that the overview must fit.
({ isNarrow, pageHeight }) => {
  document.querySelectorAll("details").forEach((item) => { item.open = true; });
  const errors = new Set(), page = document.documentElement, boxes = [], range = document.createRange();
  const addError = (kind, text) => errors.add(`${kind}: ${text.trim().slice(0, 50)}`);
  if (page.scrollWidth > page.clientWidth) addError("the page scrolls horizontally", [...document.querySelectorAll(".nbm *")].findLast((item) => item.getBoundingClientRect().right > page.clientWidth)?.outerHTML ?? "");
  for (const table of document.querySelectorAll("table")) {
    const container = table.parentElement, scrolls = isNarrow && container.matches(".nbm-scroll");
    if (!scrolls && table.getBoundingClientRect().right > container.getBoundingClientRect().right + 1) addError("clipped table", table.textContent);
  }
  const walker = document.createTreeWalker(document.querySelector(".nbm"), NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode());) {
    const parent = node.parentElement;
    range.selectNodeContents(node);
    const lines = [...range.getClientRects()].filter((item) => item.width > 1);
    if (!node.data.trim() || !lines.length) continue;
    const points = parseFloat(getComputedStyle(parent).fontSize) * 0.75;
    if (points < (pageHeight && parent.closest(".nbm-overview") ? 10 : 8)) addError(`${points} pt`, node.data);
    const scroller = isNarrow && parent.closest(".nbm-scroll");
    lines.forEach((line) => boxes.push({ line, node, scroller }));
    // A word too long for any column may break.
    for (const word of lines.length > 1 ? node.data.matchAll(/[A-Za-z\d]{2,}/g) : []) {
      if (node.data.split(/[\s_]/).some((item) => item.length > 28 && item.includes(word[0]))) continue;
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((item) => item.top)).size > 1) addError("split word", word[0]);
    }
  }
  boxes.sort((a, b) => a.line.top - b.line.top);
  boxes.forEach((box, index) => {
    for (let next = index + 1; next < boxes.length && boxes[next].line.top < box.line.bottom - 0.3 * box.line.height; next++) {
      const other = boxes[next], overlap = Math.min(box.line.right, other.line.right) - Math.max(box.line.left, other.line.left);
      if (overlap > 1 && box.node !== other.node && box.scroller === other.scroller) addError("overlap", `${box.node.data} / ${other.node.data}`);
    }
  });
  const height = document.querySelector(".nbm-overview").getBoundingClientRect().bottom + scrollY;
  if (pageHeight && height > pageHeight) addError("the overview is too tall", `${height}`);
  return [...errors];
}
