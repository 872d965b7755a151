"""A PHM 2012 bearing folder as a life."""

import re
from pathlib import Path

from railedge.edge.passes.sensor_check import SensorCheck
from railedge.edge.rig import ANY_CAR, PassLayout, Rig
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.recordings import phm2012
from railedge.firmware_bridge.settings import Channel
from railedge.train.datasets.life import Dataset, Life, Visit

# Both of the rig's accelerometers measure across the rolling contact, as a vertical one does on rail.
# So both take a channel's default axis, and both are fused.
_LAYOUT = PassLayout(
    rate_hz=phm2012.RATE_HZ,
    points=phm2012.WINDOW_SAMPLES,
    spacing_mm=None,
    axes=("vertical", "vertical"),
    mounts=("axle_box", "axle_box"),
)
_CHECK = SensorCheck([Channel(column=name) for name in phm2012.CHANNELS], phm2012.RATE_HZ)
_NAME = re.compile(r"Bearing(\d+)_\d+", re.IGNORECASE)


def read_bearing(folder: Path) -> Dataset:
    """The folder's last file is taken for the end of life. A file that the board would mark is left out."""
    snapshots, name = phm2012.snapshots(folder), folder.resolve().name
    windows = ((snapshot.age_s, snapshot.read()) for snapshot in snapshots)
    visits = [Visit.at_fixed_site(age_s, accel, _LAYOUT) for age_s, accel in windows if not any(_CHECK.faults(accel.T))]
    if not visits:
        raise RailedgeError(f"every file in {folder} has a clipped, stuck or dead channel. Leave this bearing out.")
    condition = match[1] if (match := _NAME.fullmatch(name)) else ""
    life = Life(name, visits, start_s=0.0, end_s=snapshots[-1].age_s, condition=condition)
    return Dataset([life], Rig(car=ANY_CAR, layout=_LAYOUT), "bearings", phm2012.interval_s(snapshots))
