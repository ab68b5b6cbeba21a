"""The table of outcome methods. A method is one object in a file of this folder, and one line here."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from longnote.tasks.outcome.methods.base import Method

# By name, so that listing the methods in --help loads no torch.
METHODS = {
    "stack": "stack.method.STACK",
    "stack_words": "stack.method.STACK_OF_WORDS",
    "covariates": "stack.method.COVARIATES_ALONE",
    "tfidf": "tfidf.TFIDF",
    "xgboost": "boosting.XGBOOST",
    "lstm": "words.LSTM",
    "lstm_attention": "words.LSTM_ATTENTION",
    "han": "words.HAN",
    "rcnn": "words.RCNN",
    "bert": "snippets.GENERAL_BERT",
    "xlnet": "snippets.GENERAL_XLNET",
    "clinical_bert": "snippets.CLINICAL_BERT",
    "clinical_xlnet": "snippets.CLINICAL_XLNET",
    "clinical_xlnet_mean": "snippets.CLINICAL_XLNET_MEAN",
}
COVARIATES = "covariates"


def method_named(name: str) -> "Method":
    """The method that --method calls by this name."""
    module, _, attribute = METHODS[name].rpartition(".")
    return getattr(import_module(f"{__name__}.{module}"), attribute)
