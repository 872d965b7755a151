"""`bench`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from railedge.edge.commands.options import DEFAULT_LOG, ModelsOption
from railedge.firmware_bridge.common.messages import logger
from railedge.firmware_bridge.common.options import DEFAULT_CONFIG


def bench(
    models: ModelsOption = None,
    passes: Annotated[int, typer.Option(min=8, max=100_000, help="For each backend and precision.")] = 200,
    speed_kmh: Annotated[float | None, typer.Option(min=5, max=400, help="Default: 80, if the rate allows.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="For scripts.")] = False,
    config: Annotated[Path | None, typer.Option(help="Default: railedge.toml, or else what `init` writes.")] = None,
    log: Annotated[Path, typer.Option(help="Its disk is timed. The log itself is not touched.")] = DEFAULT_LOG,
) -> None:
    """Time each stage and the whole chain on this board, and say how fast the car may run."""
    from importlib import resources

    from railedge.edge.bench.trials import describe, run_trials
    from railedge.edge.config import load_config
    from railedge.edge.runtimes.bundle import load_bundle

    if config is None and not DEFAULT_CONFIG.exists():
        logger.info(f"There is no {DEFAULT_CONFIG}, so the config that `railedge init` writes is timed.")
        config = Path(str(resources.files("railedge.edge") / "config_template.toml"))
    bundle = load_bundle(models) if models else None
    found = run_trials(load_config(config or DEFAULT_CONFIG), bundle, passes, speed_kmh, log.resolve().parent)
    typer.echo(json.dumps(found, indent=2) if as_json else describe(found))
