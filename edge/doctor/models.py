"""The calibration, the bundle, and the runtimes that would run it."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from railedge.edge.calibration.calibration_file import load_calibration
from railedge.edge.config import Config
from railedge.edge.doctor import Finding
from railedge.edge.pipeline.installation import load_installation
from railedge.edge.runtimes.bundle import Bundle
from railedge.edge.runtimes.engine_cache import engine_folder
from railedge.edge.runtimes.gpu import find_gpu
from railedge.edge.runtimes.runner import RuntimeFailure

_GAINS = {
    "sensor": "checks each channel at rest, and measures its noise",
    "wheel": "makes the tachometer's distances true",
    "response": "gives roughness in µm, and the CHI at any speed",
    "baseline": "gives the CHI, and says which rail is corrugated",
}


def check_calibration(config_path: Path, config: Config) -> Iterator[Finding]:
    calibration = load_calibration(config_path)
    site = load_installation(config_path, None).site  # refuses a calibration of other sensors, as `run` would
    done = {"sensor": bool(calibration.sensor and calibration.sensor.rig.id == config.rig.id)}
    if config.position.has_tacho:
        done["wheel"] = bool(calibration.wheel and calibration.wheel.diameter_for(config))
    fitted = {response.form for response in site.responses if response.load == config.car.load}
    if config.position.source != "fixed":
        done["response"] = bool(fitted)
    done["baseline"] = calibration.baseline is not None
    stored = {"sensor": calibration.sensor, "wheel": calibration.wheel, "response": calibration.responses}
    have = ", ".join(step for step in done if done[step])
    found = f"Calibrated: {have}." if have else "Nothing is calibrated yet."
    missing = [step for step in done if not done[step]]
    found += "".join(
        f" The stored {step} calibration does not suit this config." for step in missing if stored.get(step)
    )
    remedy = " ".join(f"`railedge calibrate {step}` {_GAINS[step]}." for step in missing)
    yield Finding("warning", found, remedy) if missing else Finding("ok", found)
    if fitted and (forms := sorted({form.name for form in config.track.forms} - fitted)):
        found = f"There is no response for {', '.join(forms)} track, so passes there get no roughness."
        yield Finding("warning", found, "Run `railedge calibrate response` on runs over it.")


def check_bundle(bundle: Bundle, config_path: Path | None) -> Iterator[Finding]:
    from railedge.edge.runtimes.networks import Networks  # ONNX Runtime is slow to import

    notices = load_installation(config_path, bundle.folder).notices() if config_path else []
    Networks(bundle, "onnxruntime").close()  # which holds each network against its reference outputs
    names = " and ".join(bundle.manifest.networks)
    contents = f"Its networks ({names}) give their reference outputs" if names else "It has a CHI fit and no network"
    yield Finding("ok", f"{bundle.folder} is whole{' and suits the config' * bool(config_path)}. {contents}.")
    yield from (Finding("warning", notice) for notice in notices)


def check_tensorrt() -> Finding:
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # the driver would write a cache in the home folder
    try:
        return Finding("ok", f"{find_gpu().identity}.")
    except RuntimeFailure as failure:
        return Finding("warning", "Any networks will run on the CPU.", str(failure))


def check_engines(bundle: Bundle, deadline_ms: float) -> Finding:
    from railedge.edge.runtimes.networks import Networks

    with closing(Networks(bundle, "auto", deadline_ms)) as networks:
        if networks.fallback_reason is None:
            chosen = ", ".join(f"{name} in {precision.upper()}" for name, precision in networks.precisions.items())
            return Finding("ok", f"They give their reference outputs: {chosen}.")
        found = "The networks will run on the CPU."
        if not os.access(engine_folder(bundle) if engine_folder(bundle).exists() else bundle.folder, os.W_OK):
            found += f" This user cannot write engines into {bundle.folder}."
        return Finding("warning", found, networks.fallback_reason)
