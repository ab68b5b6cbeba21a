"""Check and time longnote's GPU code, in under eight minutes, and write the figures to one JSON file.

    python benchmarks/gpu.py [--out gpu.json] [--only NAME ...]

It needs no network and no Ray, and longnote need not be installed. The models are random and the text is generated.
The exit status is 1 if a section failed or ran out of time.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from on_gpu.sections import Bench, Section, run_sections

_TOKENS_A_SECOND = 2_000_000  # with BERT-base on an H100
_TIMES_THE_PEER = 1.5

# The most needed first, since those that find no time left are not run.
SECTIONS = [
    Section("encoding.check", "bert", 50),
    Section("speed.workers", "bert", 70),
    Section("speed.peer", "bert", 60),
    Section("encoding.check", "minilm", 30),
    Section("encoding.check", "modernbert", 45),
    Section("encoding.check", "qwen3", 70),
    Section("training.pretrain", "bert", 30),
    Section("training.pretrain", "xlnet", 30),
    Section("training.adapt", "minilm", 25),
    Section("training.snippets", "xlnet", 30),
    Section("training.words", "han", 20),
    Section("training.hierarchy", "han", 20),
    Section("training.hierarchy", "htn", 20),
    Section("speed.workers", "minilm", 60),
    Section("speed.peer", "minilm", 50),
]


def against_targets(sections: dict[str, dict]) -> dict[str, dict]:
    """longnote's best rate with BERT-base beside the peer's best, for each kind of text that was timed."""
    own, peer = (sections.get(f"{name} bert", {}).get("figures", {}) for name in ("workers", "peer"))
    found = {}
    for texts, rates in own.get("tokens a second", {}).items():
        best = max(rates.values())
        found[texts] = {"tokens a second": best, "reaches 2M": best >= _TOKENS_A_SECOND}
        if peers := peer.get("tokens a second", {}).get(texts):
            times = best / max(peers.values())
            found[texts] |= {"times the peer": times, "reaches 1.5 times": times >= _TIMES_THE_PEER}
    return found


def main() -> None:
    started = time.monotonic()
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "src"))
    os.environ["HF_HUB_OFFLINE"] = "1"
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # or a library that asks for a GPU would forbid forking
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("gpu.json"))
    parser.add_argument("--only", nargs="+", default=[""], help="the sections whose names hold any of these")
    parser.add_argument("--seconds", type=float, default=460, help="for the whole run")
    parser.add_argument(
        "--tiny", action="store_true", help="try the script itself, with tiny models on a CPU"
    )
    options = parser.parse_args()
    chosen = [section for section in SECTIONS if any(word in section.name for word in options.only)]
    if not chosen:
        parser.error(f"--only matches none of: {', '.join(section.name for section in SECTIONS)}")
    with tempfile.TemporaryDirectory() as models:
        bench = Bench(options.tiny, Path(models))
        passed = run_sections(chosen, bench, started + options.seconds, options.out, against_targets)
    print(f"The figures are in {options.out}. It took {time.monotonic() - started:.0f} s.")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
