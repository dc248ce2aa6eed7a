"""A worked example of Bayes' rule on one synthetic row, using the training counts."""

from typing import NamedTuple

import numpy as np

from nbmagic.formatting import format_percent
from nbmagic.report.context import DisplayClass, ReportContext
from nbmagic.report.feature_effects import DisplayBin, build_display_bins

MAX_COLUMNS = 3
MAX_BINS = 4  # Few bins, so that each contains many rows.


class BayesExample(NamedTuple):
    focus_class: DisplayClass
    rest_name: str
    # (description, likelihood in the class, likelihood in the rest). The priors come first.
    factors: tuple[tuple[str, str, str], ...]
    products: tuple[str, str]
    posterior: str


def build_bayes_example(context: ReportContext) -> BayesExample | None:
    """Return the example, or None if no disclosable bin occurs in both the class and the rest."""
    focus_class, is_multilabel = context.focus_class, context.outcome.is_multilabel
    if not context.is_explainable or focus_class not in context.profiled_classes:
        return None
    other_classes = [class_ for class_ in context.profiled_classes if class_ is not focus_class]
    prior = (
        focus_class.frequency
        if is_multilabel
        else focus_class.frequency / sum(class_.frequency for class_ in context.profiled_classes)
    )
    factors = [("Prior probability", np.array([prior, 1 - prior]))]
    for name in context.summary.importance:
        profile = context.summary.profiles[name]
        if len(factors) > MAX_COLUMNS:
            break
        if not len(profile.display_bins) or not profile.is_class_visible[focus_class.index]:
            continue
        class_counts = profile.counts[:, focus_class.index]
        total_counts = profile.counts[:, -1] if is_multilabel else profile.counts.sum(axis=1)
        likelihoods = np.array([class_counts, total_counts - class_counts])
        likelihoods = likelihoods / likelihoods.sum(axis=1, keepdims=True).clip(1e-300)
        bins = [
            bin_
            for bin_ in build_display_bins(context, profile, MAX_BINS)
            if likelihoods[:, bin_.codes].sum(axis=1).all()
        ]
        if bins:
            bin_ = _find_modal_bin(bins, focus_class)
            text = (
                f"× likelihood that “{context.get_feature_name(profile.feature)}” is {bin_.phrase}"
            )
            factors.append((text, likelihoods[:, bin_.codes].sum(axis=1)))
    if len(factors) == 1:
        return None
    # Round first, so that the printed factors multiply to the printed product.
    rounded = np.array([[float(f"{value:.3g}") for value in values] for _, values in factors])
    products = np.array([float(f"{value:.3g}") for value in rounded.prod(axis=0)])
    return BayesExample(
        focus_class=focus_class,
        rest_name=other_classes[0].phrase
        if len(other_classes) == 1 and not is_multilabel
        else "The rest",
        factors=tuple(
            (text, *_format_pair(values))
            for (text, _), values in zip(factors, rounded, strict=True)
        ),
        products=_format_pair(products),
        posterior=format_percent(products[0] / products.sum()),
    )


def _find_modal_bin(bins: list[DisplayBin], class_: DisplayClass) -> DisplayBin:
    return max(bins, key=lambda bin_: bin_.counts[class_.index])


def _format_pair(pair: np.ndarray) -> tuple[str, str]:
    first, second = (np.format_float_positional(value, trim="-") for value in pair)
    return first, second
