"""Tell whether an export that was made by searching a server has all the pages of its searches."""

from typing import NamedTuple

from longnote.corpus.formats.fhir.resources import Resource, Resources


class _Page(NamedTuple):
    links: dict[str, str]  # by relation
    matches: int
    total: int | None  # of all pages


def lacks_pages(resources: Resources) -> bool:
    """Whether the Bundles' links or totals show that a page is missing."""
    found = resources.read(["Bundle"], _page_of, having='"relation"|"searchset"')
    pages = [page for page in found if page]
    following = [page.links["next"] for page in pages if "next" in page.links]
    totals = {page.total for page in pages if page.total is not None}
    if sum(page.matches for page in pages) < max(totals, default=0):
        return True
    if not following and any(page.matches < (page.total or 0) for page in pages):
        return True
    # A page's `self` need not be spelt as the link that led to it, so one search's total settles the matter.
    if len(totals) == 1 and len(pages) - len(following) == 1:
        return False
    later_pages = sum("previous" in page.links or "prev" in page.links for page in pages)
    return later_pages > len(following) or not {page.links.get("self") for page in pages} >= set(following)


def _page_of(bundle: Resource) -> _Page | None:
    links = {link["relation"]: link["url"] for link in bundle.get("link") or [] if link.get("url")}
    if bundle.get("type") not in ("searchset", "history") and "next" not in links:
        return None
    modes = [(entry.get("search") or {}).get("mode", "match") for entry in bundle.get("entry") or []]
    total = bundle.get("total")
    return _Page(links, modes.count("match"), total if isinstance(total, int) else None)
