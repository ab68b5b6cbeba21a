import shutil

from longnote.storage import Location


def copy_folder(source: Location, target: Location) -> None:
    for name in source.files():
        with (
            source.filesystem.open_input_file((source / name).path) as read,
            (target / name).open_for_writing() as write,
        ):
            shutil.copyfileobj(read, write)
