document.querySelectorAll(".nbm-calculator-form:not([data-ready])").forEach((root) => {
  const model = JSON.parse(root.dataset.model), selects = [...root.querySelectorAll("select")];
  const rows = [...root.querySelectorAll("tr[data-class]")];
  const sum = (values) => values.reduce((a, b) => a + b, 0);
  const softmax = (scores) => {
    const max = Math.max(...scores), exps = scores.map((x) => Math.exp(x - max)), total = sum(exps);
    return exps.map((x) => x / total);
  };
  const sumScores = ({ intercept, tables }, rowIndices) => intercept.map((score, k) =>
    score + sum(tables.map((table, t) => (table ? table[rowIndices[t] * intercept.length + k] : 0))));
  const updatePrediction = ({ isMultiplicative, step, scale, prefix, suffix, useGrouping }, score) => {
    const output = root.querySelector(".nbm-prediction"), value = output.dataset.value = isMultiplicative ? Math.exp(score) : score;
    const rounded = Math.round(value / step) * step * scale;
    output.textContent = (rounded < 0 ? "-" : "") + prefix + Math.abs(rounded).toLocaleString("en-US", { maximumSignificantDigits: 12, useGrouping }) + suffix;
  };
  const predictProba = (head, rowIndices) => {
    const probas = head.families.map((family) => softmax(sumScores(family, rowIndices)));
    if (head.weights) return probas[0].map((_, k) => sum(probas.map((proba, f) => head.weights[f] * proba[k])));
    if (!head.coefficients) return probas[0];
    const multiplyRow = (row, proba, k) => (Array.isArray(row) ? sum(row.map((x, j) => x * proba[j])) : row * proba[k]);
    return softmax(head.intercept.map((x, k) => x + sum(probas.map((proba, f) => multiplyRow(head.coefficients[f][k], proba, k)))));
  };
  const formatPercent = (p) => (p < 0.0005 ? "<0.1" : p > 0.9995 ? ">99.9" : (100 * p).toFixed(p < 0.0095 || p > 0.9905 ? 1 : 0)) + "%";
  const updateRows = () => {
    const rowIndices = model.terms.map((term) => term.reduce((index, c) => index * model.sizes[c] + selects[c].selectedIndex, 0));
    if (model.regression) return updatePrediction(model.regression, sumScores(model.regression, rowIndices)[0]);
    const headProbas = model.heads.map((head) => softmax(predictProba(head, rowIndices).map((x, k) => Math.log(x) + head.priorCorrection[k])));
    const proba = model.isMultilabel ? headProbas.map((headProba) => headProba[1]) : headProbas[0];
    for (const row of rows) {
      const probability = row.dataset.probability = proba[model.classes.indexOf(+row.dataset.class)];
      row.querySelector(".nbm-bar > div").style.width = 100 * probability + "%";
      row.querySelector(".nbm-value").textContent = formatPercent(probability);
    }
    if (rows.length > root.dataset.maxVisible) {
      rows.sort((a, b) => b.dataset.probability - a.dataset.probability);
      rows.forEach((row, index) => { row.hidden = index >= root.dataset.maxVisible; row.parentNode.append(row); });
    }
  };
  selects.forEach((select) => { select.disabled = false; });
  root.addEventListener("change", updateRows);
  root.dataset.ready = "";
  updateRows();
});
