"""The texts that a model expects before a document and before a query."""

import re

# These were trained with prompts that their files do not list. The hub's cache names a folder by its commit.
_E5 = re.compile(r"\be5-(small|base|large)(?!-instruct)[^/]*(/snapshots/\w+)?/?$", re.IGNORECASE)


def unlisted_prompts(model: str) -> dict[str, str]:
    """The prompts that only the description of a model gives, by its id or its folder's name."""
    return {"document": "passage: ", "query": "query: "} if _E5.search(model) else {}
