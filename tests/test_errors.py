"""What `redacted` lets through."""

import duckdb
import pytest

from longnote.errors import SHOW_ERRORS, InputError, RedactedError, redacted, without_shown
from longnote.io.database import register_rows


@pytest.mark.parametrize("shown", [False, True])
def test_the_switch_shows_a_message_but_not_in_what_files_get(shown, monkeypatch):
    monkeypatch.setenv(SHOW_ERRORS, str(int(shown)))
    text = "confided\nconfided\rconfided"
    with pytest.raises(RedactedError, match=f"{SHOW_ERRORS}=1") as caught, redacted():
        raise ValueError(text)
    message = str(caught.value)
    assert message.count("confided") == 3 * shown
    assert "confided" not in message.partition("\n")[0] + without_shown(message)


def test_an_interruption_that_duckdb_turns_into_an_error_is_one_again():
    def rows():
        yield ["a"]
        raise KeyboardInterrupt

    with duckdb.connect() as database, pytest.raises(KeyboardInterrupt), redacted():
        try:
            database.execute(f"FROM {register_rows(database, ['a'], rows)}").fetchall()
        except duckdb.Error:
            raise InputError("The file cannot be read.") from None

    with pytest.raises(KeyboardInterrupt), redacted():
        raise RuntimeError("Query interrupted")  # all that is left of a Ctrl-C during a query
