def test_export_writes_html(model, new_rows, tmp_path):
    evaluation = model.evaluate(new_rows)
    assert evaluation.export(tmp_path / "may.html").read_text("utf-8") == evaluation.to_html()
    assert "<h1" not in evaluation._repr_html_()
