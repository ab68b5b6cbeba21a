"""The settings of `doctor`."""

from longnote.encoders.settings import VectorSettings
from longnote.engine.settings import ClusterSettings
from longnote.io.settings import FolderSettings


class DoctorSettings(FolderSettings, VectorSettings, ClusterSettings):
    """Check, node by node, that an encoding run would work, and how fast."""

    common = ("model", "encoder", "device", "precision", "store")
