"""The name by which pickles know `template/formals.py`. `linda_client/_pickled_names.py` says why."""

from linda.match.template.formals import ANY, TextTemplate, _Any, formal, template

__all__ = ["ANY", "TextTemplate", "_Any", "formal", "template"]
