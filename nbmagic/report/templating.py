"""The autoescaping Jinja environment shared by all pages and the panel."""

import sys
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any
from zlib import crc32

import jinja2
from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket

from nbmagic import formatting
from nbmagic.report.translation import ENGLISH, Translator

# All CSS rules are scoped to the first class. The others stop MathJax from parsing "$" in data.
ROOT_CLASS = "nbm mathjax_ignore tex2jax_ignore"


def _sanitize_output(value: Any) -> Any:
    return formatting.replace_unprintable(value) if type(value) is str else value


class TemplateBytecodeCache(FileSystemBytecodeCache):
    """Compiled templates, stored like Python's bytecode. An unusable cache is a cache miss."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, EOFError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with suppress(OSError):
                super().dump_bytecode(bucket)


def _create_bytecode_cache() -> TemplateBytecodeCache:
    # Jinja checks the template's source, but not its own version or the options in this module.
    checksum = crc32(Path(__file__).read_bytes())
    return TemplateBytecodeCache(
        str(Path(cache_from_source(__file__)).parent),
        f"template-%s.{sys.implementation.cache_tag}-{jinja2.__version__}-{checksum:x}.cache",
    )


ENVIRONMENT = Environment(
    bytecode_cache=_create_bytecode_cache(),
    loader=PackageLoader("nbmagic_templates", ""),
    autoescape=True,
    extensions=["jinja2.ext.i18n"],
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    optimized=False,  # Constant folding costs more than it saves for a page that is rendered once.
    finalize=_sanitize_output,
)
ENVIRONMENT.globals["root_class"] = ROOT_CLASS
ENVIRONMENT.filters.update(
    longest_word=formatting.measure_longest_word,
    percent=formatting.format_percent,
    score=formatting.format_score,
    count=formatting.format_count,
    extent=formatting.format_css_percent,
)


def render_template(template: str, /, translator: Translator = ENGLISH, **context: Any) -> str:
    """Render `template`, in which `_("message", name=value)` translates with `translator`."""
    return ENVIRONMENT.get_template(template).render(
        context, translator=translator, gettext=translator.gettext, ngettext=translator.ngettext
    )
