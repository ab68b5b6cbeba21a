"""The Flask application: its pages, and the guards that every request passes."""

import logging
import secrets
from http import HTTPStatus
from typing import Any

from flask import Flask, Response, abort, g, redirect, render_template, request, url_for
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException

from longnote.app import charts, deciding, lookup, review, search
from longnote.app.folder import Folder, NotReadyError, served
from longnote.app.map import page as patient_map
from longnote.errors import InputError, RedactedError, redacted

log = logging.getLogger(__name__)

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src data:; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_ATTEMPTS = 3
_NEW_TOKEN = "Open the address that longnote serve printed, with its token. It changes at every start."
_NOT_SAVED = "Nothing was saved."


class _Site(Flask):
    def dispatch_request(self) -> Any:
        """Make the page from one view of the folder. If that changed meanwhile, the page may mix two corpora."""
        if request.routing_exception or request.endpoint == "static":
            return super().dispatch_request()
        for _ in range(_ATTEMPTS):
            g.view = self.config["FOLDER"].view()
            try:
                response = self.make_response(super().dispatch_request())
            except Exception:
                if served().is_current():
                    raise
                continue
            if response.status_code == HTTPStatus.SEE_OTHER or served().is_current():  # the first was saved
                return response
        raise InputError("The folder keeps changing. Reload this page in a moment.")


def create_site(folder: Folder, token: str) -> Flask:
    site = _Site(__name__)
    # Any port, since an SSH tunnel may use another.
    site.config.update(FOLDER=folder, TRUSTED_HOSTS=["127.0.0.1", "localhost"])
    site.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True}
    site.jinja_env.globals.update(token=token, people=lambda: served().people())
    for pages in (review, deciding, search, charts, lookup, patient_map):
        site.register_blueprint(pages.pages)
    site.add_url_rule("/", "home", lambda: redirect(url_for(served().first_page())))

    # It travels in every address. A cookie would also go to any other server on this machine, whatever its port.
    @site.url_defaults
    def add_token(endpoint: str, values: dict[str, Any]) -> None:
        values["token"] = token

    @site.before_request
    def guard() -> None:
        own = request.host_url.rstrip("/")  # raises unless the host is trusted
        if not secrets.compare_digest(request.args.get("token", "").encode(), token.encode()):
            abort(403, f"{_NOT_SAVED} {_NEW_TOKEN}" if request.method == "POST" else _NEW_TOKEN)
        is_foreign = (request.origin or own) != own or request.headers.get(
            "Sec-Fetch-Site", "same-origin"
        ) != "same-origin"
        if request.method == "POST" and is_foreign:
            abort(403, "Only longnote's own pages can record a decision.")

    @site.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        if request.endpoint == "map.patients":  # BokehJS writes its styles into the page
            response.content_security_policy.style_src = "'self' 'unsafe-inline'"
        return response

    site.register_error_handler(Exception, _error_page)
    return site


def _error_page(error: Exception) -> Any:
    if isinstance(error, HTTPException):
        return error  # plain, since longnote's pages hold the token
    if isinstance(error, NotReadyError):
        return _message(error.title, error.advice, error.command), 409 if request.method == "POST" else 200
    if isinstance(error, InputError):
        return _message("This page cannot be shown", str(error)), 400
    try:
        with redacted():
            raise error
    except (RedactedError, OSError) as safe:
        log.error("The page %s failed: %s", request.path, safe)
    return _message("Something went wrong", "The terminal of longnote serve has the details."), 500


def _message(title: str, message: str, command: str | None = None) -> str:
    if request.method == "POST":
        title = _NOT_SAVED
    return render_template("message.html", title=title, message=message, command=command)
