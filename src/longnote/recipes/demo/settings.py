"""The settings of `demo`."""

from pydantic import Field

from longnote.engine.settings import ClusterSettings
from longnote.io.settings import DEMO_FOLDER
from longnote.settings import PathOrUri


class DemoSettings(ClusterSettings):
    """Generate the files that the manual uses, and run the commands on them."""

    common = ("patients", "model", "pretrain")

    out: PathOrUri = DEMO_FOLDER
    """The folder for the generated files. The results go to its folder `run`."""
    patients: int = Field(80, ge=20)
    """How many patients to generate."""
    pretrain: bool = True
    """Also pretrain a tiny XLNet, which takes about half a minute."""
    model: PathOrUri = "sentence-transformers/all-MiniLM-L6-v2"
    """A Hugging Face encoder, by id or folder."""
