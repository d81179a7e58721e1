"""A Hydra application, which leaves its count in the folder of its run."""

from pathlib import Path
from typing import Any

import hydra
import primes
from hydra.core.hydra_config import HydraConfig


def main(config: Any) -> None:
    folder = Path(HydraConfig.get().runtime.output_dir)
    (folder / "count").write_text(f"{primes.count(config.bound)}\n")


hydra.main(version_base="1.3")(main)()
