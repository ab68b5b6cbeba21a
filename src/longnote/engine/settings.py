"""What runs the work, and where its vectors are kept. These settings import nothing heavy."""

from pydantic import NonNegativeFloat, PositiveInt

from longnote.corpus.settings import CorpusSettings
from longnote.encoders.catalog import Device
from longnote.encoders.settings import EncodingSettings
from longnote.settings import PathOrUri, Settings


class ClusterSettings(Settings):
    panel = "Machines and storage"

    store: PathOrUri | None = None
    """Where vectors are kept for reuse; corpora may share one. By default, `store` under --out."""
    device: Device = "auto"
    """auto takes GPUs if the cluster has or can start any, else CPUs."""
    workers: PositiveInt | None = None
    """The number of encoding workers. By default, as many as the cluster holds."""
    workers_per_gpu: PositiveInt | None = None
    """Encoding workers that share a GPU and keep it busy. By default, what the node's CPUs and the card allow."""
    cpus: PositiveInt | None = None
    """The CPUs that the embedded Ray may use. By default, all. No effect on a cluster."""
    wait_seconds: NonNegativeFloat = 900
    """How long to wait for a first worker, as when an autoscaler has to start one."""


class EncodingRunSettings(ClusterSettings, EncodingSettings, CorpusSettings):
    """What every command that encodes notes has."""

    @property
    def wanted_device(self) -> str:
        """--device, given that int8 runs on CPUs only."""
        return "cpu" if (self.precision, self.device) == ("int8", "auto") else self.device
