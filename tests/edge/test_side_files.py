"""The config, the route, fixes and a trolley's table: as people save them, and under mutation."""

import json
from contextlib import suppress

import numpy as np
import pytest

from railedge.edge.calibration.trolley import Trolley
from railedge.edge.config import load_config
from railedge.edge.passes.rail_pass import Segment
from railedge.edge.position.route import earth_xyz, load_route
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.gnss import read_fixes
from railedge.firmware_bridge.recordings.recording import Recording
from support.mutation import ROUNDS, mutants
from support.signals import config_of, run_csv
from support.workspace import BEARING_CONFIG, TRACK_CONFIG

FIXES = "time,lat,lon\n" + "".join(f"2026-01-02T12:00:0{n}.5,50.5{n}11,4.25\n" for n in range(5))
NMEA = "$GPRMC,123519,A,4807.038,N,01131.000,E,022.4,084.4,230394,003.1,W*6A\r\n" * 3
TROLLEY = "wavelength_mm,left_db\n1000,20.5\n500,14\n250,9.5\n31.5,-2\n"
POINTS = [[4.0, 50.0], [4.0, 50.005], [4.0, 50.01]]
SETTINGS = config_of()


def route_text(geometry=None, **properties):
    feature = {"geometry": geometry or {"type": "LineString", "coordinates": POINTS}, "properties": properties}
    return json.dumps({"type": "FeatureCollection", "features": [feature]})


def chainage_m(path):
    return round(load_route(path, "test", []).project(earth_xyz(50.0075, 4.0)).chainage_m, 1)


def levels(path):
    trolley, segment = Trolley(path), Segment("test", "left", 0, 25)
    return np.nan_to_num(trolley.bins_um2(segment)).tolist() if trolley.covers(segment) else None


def samples(path):
    return list(Recording(path, SETTINGS).blocks())


ROUTE = route_text(start_m=2100, end_m=1000)
PIECES = route_text({"type": "MultiLineString", "coordinates": [POINTS[:2], POINTS[:0:-1]]}, start_m=2100, end_m=1000)
CLEAN = {load_config: TRACK_CONFIG, chainage_m: ROUTE, read_fixes: FIXES, levels: TROLLEY}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "file").unlink(missing_ok=True)
        (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "file"

    return save


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (load_config, TRACK_CONFIG.replace("m/s2", "m/s²").replace('"csv"', '"CSV "')),
        (load_config, TRACK_CONFIG.replace("m/s2", "m/s^2").replace('rail = "left"', 'rail = "Left"')),
        (chainage_m, route_text(START_M="2100", End_m=1000.0)),
        (load_config, TRACK_CONFIG.replace(" = ", " =\xa0")),
        (chainage_m, PIECES),
        (read_fixes, FIXES.replace("2026-01-02T", "02.01.2026 ", 2).replace("2026-01-02T", "2026/01/02 ")),
        (read_fixes, FIXES.replace("time,lat,lon", "Lat\n# Time (UTC),Latitude (°),Longitude [deg]\n,deg,deg")),
        (read_fixes, FIXES.replace("time", "date,time").replace("T", ",")),
        (read_fixes, FIXES + "Second part\n,,\n; note\n" + FIXES + "Rows,10\nTotal,505.1,42.5\n"),
        (read_fixes, FIXES + "2026-01-02T12:01:00,0,0\n2026-01-02T12:01:01,#N/A,n/a\n2026-01-02T12:01:02,50."),
        (levels, TROLLEY.replace("wavelength_mm,left_db", "Wavelength (mm),Left [dB]")),
        (levels, TROLLEY.replace(",", ";").replace(".", ",").replace("-", "−")),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_an_ordinary_variation_gives_the_clean_files_result(saved, read, text):
    assert read(saved("\ufeff" + text.replace("\n", "\r\n"))) == read(saved(CLEAN[read]))


def test_a_routes_chainage_runs_from_its_start_to_its_end(saved):
    assert chainage_m(saved(PIECES)) == 1275


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (load_config, TRACK_CONFIG.replace("= 25", "= 12,5"), "'segment_m = 12,5'"),
        (load_config, TRACK_CONFIG + "step_days = true", "step_days cannot be true"),
        (load_config, "#" * 1_000_001, "over the limit"),
        (chainage_m, route_text(start_m=2.1, end_m=1.0), "1112 m long, but its chainage runs from 2.1 to 1"),
        (chainage_m, route_text(start_m="2,100"), "start_m is '2,100'"),
        (chainage_m, route_text(start_m=float("nan")), "start_m is nan"),
        (chainage_m, "[" * 100_000, "not GeoJSON"),
        (read_fixes, FIXES.replace("lon", "lon,lat"), "two columns named lat"),
        (read_fixes, FIXES + FIXES.replace("lat,lon", "lon,lat"), "line 7: a second header"),
        (read_fixes, "time,lat,lon\n2026-01-02 12:00,50,4\n2026-01-02 12:00,50.1,4\n", "same time"),
        (read_fixes, "1," * 5000, "limit of 4,096 bytes"),
        (levels, TROLLEY.replace(",", "\t").replace("1000", "1,000"), "'1,000' seems to have a thousands"),
        (levels, TROLLEY.replace(",", ";").replace(".", ",").replace("1000", "1.000"), "thousands"),
        (levels, "chainage_m,left_um\n" + "0.01,1\n0.02,2\n" * 5, "repeats values of chainage_m"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_doubtful_file_is_refused_with_the_cause(saved, read, text, cause):
    with pytest.raises(RailedgeError, match=cause):
        read(saved(text))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("read", "texts"),
    [
        (load_config, [TRACK_CONFIG, BEARING_CONFIG]),
        (chainage_m, [ROUTE, PIECES]),
        (read_fixes, [FIXES, NMEA]),
        (levels, [TROLLEY, "chainage_m;left_um\n0;1\n0,1;2\n0,2;3\n"]),
        (samples, [run_csv(to_m=0.1), "; Sample rate: 2 kHz\nt (s);km;speed_kmh;left;right\n" + "0;1;2;3,5;4\n" * 25]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_mutated_file_is_read_or_refused_and_never_crashes(saved, read, texts):
    accepted = 0
    for data in mutants([text.encode() for text in texts], 3 * ROUNDS):
        with suppress(RailedgeError):
            read(saved(data))
            accepted += 1
    assert 0 < accepted < 3 * ROUNDS
