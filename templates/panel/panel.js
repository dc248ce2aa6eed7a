// The onload handler of the panel's style element. The panel remains usable without it.
const root = this.closest('.nbp');
if (!root || root.dataset.ready) return;
root.dataset.ready = true;

// JupyterLab treats keys pressed on a button or dropdown as shortcuts: X cuts the cell, for example.
// Suppress them on the focused control, except with Ctrl or Meta, so that Ctrl+S still saves.
for (const eventType of ['keydown', 'keyup', 'focusin']) {
  root.addEventListener(eventType, (event) => event.target.toggleAttribute(
    'data-lm-suppress-shortcuts', !(event.ctrlKey || event.metaKey)));
}

// Ignore the second click of a double-click: the first can move another button under the pointer.
root.addEventListener('click', (event) => {
  if (event.detail > 1 && event.target.closest('.widget-button:not(.nbp-repeatable)')) event.stopPropagation();
}, true);

root.addEventListener('click', (event) => {
  const viewIndex = event.target.closest('[data-view]')?.dataset.view;
  if (viewIndex) root.querySelectorAll('.nbp-tabs button')[viewIndex].click();
});

// Tell the kernel where each slider drag or key press starts, so that each is one undo step.
for (const eventType of ['pointerdown', 'keydown']) {
  root.addEventListener(eventType, (event) => {
    if (!event.repeat && event.target.closest('.nbp-slider')) root.querySelector('.nbp-slider-press').click();
  }, true);
}

// The nearest ancestor that contains both the report output and the panel.
let outputArea = root;
for (let ancestor = root, depth = 0; ancestor && depth < 8 && outputArea === root; ancestor = ancestor.parentElement, depth++) {
  if (ancestor.querySelector('.nbp-report')) outputArea = ancestor;
}
const getPanel = () => root.querySelector('.nbp-panel');
outputArea.addEventListener('click', (event) => {
  if (event.target.closest('.nbp-panel-link button')) getPanel()?.scrollIntoView({ block: 'start' });
});

// When the report is replaced, restore its open sections and the panel's viewport position.
const openStates = new Map(), seenReports = new WeakSet(outputArea.querySelectorAll('.nbm-report'));
const getSectionKey = (section) => section.className + section.firstChild.textContent.replace(/\d.*/s, '');
const saveOpenState = (section) => openStates.set(getSectionKey(section), section.open);
outputArea.querySelectorAll('.nbm-report details').forEach(saveOpenState);
outputArea.addEventListener('toggle', (event) => event.target.checkVisibility() && saveOpenState(event.target), true);
let panelTop = null;
const savePanelTop = () => {
  const box = getPanel()?.getBoundingClientRect();
  panelTop = box && box.height && box.top < innerHeight && box.bottom > 0 ? box.top : null;
};
const onScroll = () => (root.classList.contains('jupyter-widgets-disconnected') ? removeEventListener('scroll', onScroll, true) : savePanelTop());
addEventListener('scroll', onScroll, true);
for (const eventType of ['click', 'keydown', 'toggle']) outputArea.addEventListener(eventType, savePanelTop, true);
new MutationObserver((_, observer) => {
  // The output area outlives the panel when the cell is executed again.
  if (!getPanel()) return observer.disconnect();
  const newReports = [...outputArea.querySelectorAll('.nbm-report')].filter((report) => !seenReports.has(report));
  for (const report of newReports) {
    seenReports.add(report);
    report.querySelectorAll('details').forEach((section) => { section.open = openStates.get(getSectionKey(section)) ?? section.open; });
    // Scripts inside an HTML widget do not execute, so recreate them for the what-if calculator.
    if (root.contains(report)) {
      report.querySelectorAll('script').forEach((script) => script.replaceWith(
        Object.assign(document.createElement('script'), { textContent: script.textContent })));
    }
  }
  for (let ancestor = root; newReports.length && panelTop !== null && ancestor; ancestor = ancestor.parentElement) {
    ancestor.scrollTop += getPanel().getBoundingClientRect().top - panelTop;
  }
}).observe(outputArea, { childList: true, subtree: true });
