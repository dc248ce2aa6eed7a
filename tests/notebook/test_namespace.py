from nbmagic.notebook.namespace import execute_body


def test_execute_body_does_not_modify_namespace():
    variables = {"alpha": 3, "cv": 7, "balance": True, "names": ["ab", "cd"]}
    before = dict(variables)
    body = """
    import math
    _first = "a"
    def is_selected(name): return name.startswith(_first)
    ignore = [name for name in names if is_selected(name)]
    alpha = alpha
    if math.pi < 3:
        cv = 2
    """
    assert execute_body(body, variables) == {"ignore": ["ab"], "alpha": 3}
    assert variables == before
