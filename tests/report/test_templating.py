"""Tests of the template bytecode cache."""

import sys

import pytest
from jinja2 import DictLoader, Environment

from nbmagic.report.templating import TemplateBytecodeCache


def render_with_cache(source, cache_directory):
    cache = TemplateBytecodeCache(str(cache_directory))
    environment = Environment(loader=DictLoader({"page": source}), bytecode_cache=cache)
    return environment.get_template("page").render()


@pytest.mark.parametrize(("is_disabled", "file_count"), [(False, 1), (True, 0)])
def test_cache_follows_dont_write_bytecode(tmp_path, monkeypatch, is_disabled, file_count):
    monkeypatch.setattr(sys, "dont_write_bytecode", is_disabled)
    assert render_with_cache("first", tmp_path) == "first"
    assert render_with_cache("second", tmp_path) == "second"
    assert len(list(tmp_path.iterdir())) == file_count


def test_template_renders_if_cache_directory_is_unusable(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    (tmp_path / "file").touch()
    assert render_with_cache("text", tmp_path / "file") == "text"
