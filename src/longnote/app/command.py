"""`longnote serve`: the pages of one output folder, on this machine's loopback address."""

import logging
import secrets
import sys
from contextlib import suppress
from threading import Thread

from waitress.server import create_server

from longnote.app.folder import Folder
from longnote.app.settings import ServeSettings
from longnote.app.site import create_site
from longnote.errors import InputError, reason_of
from longnote.io.outputs import Summary

log = logging.getLogger(__name__)


def serve(settings: ServeSettings) -> Summary:
    """Print the address, and serve until stopped."""
    folder, token = Folder.open(settings), secrets.token_urlsafe(24)
    try:
        server = create_server(
            create_site(folder, token),
            host="127.0.0.1",
            port=settings.port,
            ident="longnote",
            outbuf_overflow=sys.maxsize,  # or a long page or export would wait in a temporary file
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {settings.port}: {reason_of(error)}. Give another --port."
        ) from None
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request has to wait
    Thread(target=_load_model, args=(folder,), daemon=True).start()
    log.info("These pages show patient text to whoever has the address. Press Ctrl-C to stop.")
    print(f"http://127.0.0.1:{server.effective_port}/?token={token}", flush=True)  # type: ignore[union-attr]
    try:
        server.run()
    finally:
        server.close()
    return {}


def _load_model(folder: Folder) -> None:
    """So that the first search is quick too. Reviewing need not wait for it."""
    with suppress(InputError):  # the search page says what is wrong
        folder.view().index()
