"""Hides an optional dependency of jsonschema, which compiles grammars for 3 s in each process.

It validates the "iri" format, which no notebook or Jupyter event schema uses.
"""

raise ImportError("rfc3987_syntax is disabled in the tests")
