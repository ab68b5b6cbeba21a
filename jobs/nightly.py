"""Add a day's notes to an audited corpus, and check only those. It takes the arguments of `longnote audit`.

ray job submit --runtime-env jobs/runtime_env.yaml -- python jobs/nightly.py \
    /data/today.csv --out /data/run --decisions /data/decisions.csv

Without --fitted, it uses the matcher of the last audit in --out.
"""

import sys
from argparse import ArgumentParser
from contextlib import suppress

from longnote import InputError
from longnote.cli import main
from longnote.io.settings import FolderSettings
from longnote.settings import read_yaml


def default_matcher(arguments: list[str]) -> list[str]:
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--out", "--config", "--fitted"):
        parser.add_argument(flag)
    given, config = parser.parse_known_args(arguments)[0], {}
    with suppress(InputError):  # the command will say what is wrong with it
        config = read_yaml(given.config) if given.config else {}
    out = given.out or config.get("out") or FolderSettings().out
    return [] if given.fitted or config.get("fitted") else ["--fitted", f"{out}/audit/model"]


if __name__ == "__main__":
    main(["audit", "--append", *default_matcher(sys.argv[1:]), *sys.argv[1:]])
