"""The Flask application: its pages, and the guards that every request passes."""

import logging
import secrets
from typing import Any

from flask import Flask, Response, abort, redirect, render_template, request, url_for
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException

from longnote.app import charts, patient_map, review, search
from longnote.app.folder import Folder, NotReadyError
from longnote.errors import InputError, RedactedError, redacted

log = logging.getLogger(__name__)

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_site(folder: Folder, token: str) -> Flask:
    site = Flask(__name__)
    # Any port, since an SSH tunnel may use another.
    site.config.update(FOLDER=folder, TRUSTED_HOSTS=["127.0.0.1", "localhost"])
    site.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True}
    site.jinja_env.globals["token"] = token
    for pages in (review, search, charts, patient_map):
        site.register_blueprint(pages.pages)
    site.add_url_rule("/", "home", lambda: redirect(url_for(folder.first_page())))

    # It travels in every address. A cookie would also go to any other server on this machine, whatever its port.
    @site.url_defaults
    def add_token(endpoint: str, values: dict[str, Any]) -> None:
        values["token"] = token

    @site.before_request
    def guard() -> None:
        own = request.host_url.rstrip("/")  # raises unless the host is trusted
        if not secrets.compare_digest(request.args.get("token", "").encode(), token.encode()):
            abort(
                403,
                "Open the address that longnote serve printed, with its token. It changes at every start.",
            )
        is_foreign = (request.origin or own) != own or request.headers.get(
            "Sec-Fetch-Site", "same-origin"
        ) != "same-origin"
        if request.method == "POST" and is_foreign:
            abort(403, "Only longnote's own pages can record a decision.")

    @site.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    site.register_error_handler(Exception, _error_page)
    return site


def _error_page(error: Exception) -> Any:
    if isinstance(error, HTTPException):
        return error  # plain, since longnote's pages hold the token
    if isinstance(error, NotReadyError):
        return render_template("message.html", title=error.title, message=error.advice, command=error.command)
    if isinstance(error, InputError):
        return render_template(
            "message.html", title="This page cannot be shown", message=error, command=None
        ), 400
    try:
        with redacted():
            raise error
    except (RedactedError, OSError) as safe:
        log.error("The page %s failed: %s", request.path, safe)
    advice = (
        "The terminal of longnote serve has the details. If you were recording a decision, it was not saved."
    )
    return render_template("message.html", title="Something went wrong", message=advice, command=None), 500
