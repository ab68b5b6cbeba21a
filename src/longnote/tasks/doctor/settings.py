"""The settings of `doctor`."""

from pydantic import NonNegativeFloat

from longnote.encoders.settings import VectorSettings
from longnote.engine.settings import ClusterSettings
from longnote.io.settings import FolderSettings


class DoctorSettings(FolderSettings, VectorSettings, ClusterSettings):
    """Check, node by node, that an encoding run would work, and how fast."""

    common = ("model", "encoder", "device", "precision", "store")

    wait_seconds: NonNegativeFloat = 300
    """How long to wait for a first worker, as when an autoscaler has to start one."""
