import csv
import json

import numpy as np
import pytest

from railedge.edge.position.route import earth_xyz, load_route
from railedge.firmware_bridge.common.times import parse_time
from railedge.firmware_bridge.gnss import read_fixes
from support.journeys import RATE_HZ, TACHO, block_of, config_text, errors_m, placed, record
from support.workspace import column

L36_B = [3842, 5900, 11648, 127, 9748]
L36_A = [5916, 2026, 42, 111, 155]
UNDER_THE_AIRPORT = [5916, 2026, 7855, 7818, 9754, 5831, 2013, 9755, 2014, 7819, 7154, 9422, 1388]
# Each run's track, and the seconds in which it has open sky: outside them its receiver only guesses.
RUNS = {
    28554: (UNDER_THE_AIRPORT, [(0, 116)]),
    28573: (UNDER_THE_AIRPORT, [(0, 112), (574, 999)]),
    28586: (UNDER_THE_AIRPORT, [(0, 112), (538, 556), (574, 999)]),
    28876: (L36_B, [(0, 999)]),
    29083: (L36_A, [(0, 999)]),
    30908: ([109, 3956, 5898, 13697, 2011, 2010, 7815, 154, 111, 155], [(397, 999)]),
    31241: (
        [3842, 5900, 3870, 9751, 7815, 2010, 9752, 5831, 2013, 9755, 2014, 7819, 13635, 16654],
        [(0, 365), (885, 999)],
    ),
}


def names(parts):
    return [f"88_L_{part}" for part in parts]


def on_route(data, parts, tacho=""):
    route = f'route = "{data / "gnss" / "network_airport.geojson"}"\nroute_parts = {names(parts)}'
    return config_text(f'source = "gnss"\n{route}\n{tacho}')


def fixes_of(data, run):
    return next((data / "gnss").glob(f"log_{run}_*.csv"))


def sky_track(data, run):
    """The chainage at each sample, from the fixes that lie on the track, less the odd one out of order."""
    route, fixes = (
        load_route(data / "gnss" / "network_airport.geojson", "", names(RUNS[run][0])),
        read_fixes(fixes_of(data, run)),
    )
    time_s, chainage_m, offset_m = np.array(
        [(fix.time_s - fixes[0].time_s, *route.project(earth_xyz(fix.latitude, fix.longitude))) for fix in fixes]
    ).T
    good = (offset_m < 6) & np.any([(time_s >= a) & (time_s <= b) for a, b in RUNS[run][1]], axis=0)
    return np.interp(np.arange(0, time_s[-1], 1 / RATE_HZ), time_s[good], chainage_m[good]), fixes[0].time_s


def test_good_fixes_project_where_the_reference_puts_them(data, tmp_path):
    network = json.loads((data / "gnss" / "network_airport.geojson").read_text())["features"]
    reference = json.loads((data / "gnss" / "log_28876_L36-B-path-projection.geojson").read_text())["features"]
    along_m, apart_m = [], []
    for name in names(L36_B):
        # The reference measures on a sphere, 0.3% short here. As a user would, the test states each part's length.
        part = next(feature for feature in network if feature["properties"].get("id") == name)
        east, north = np.radians(part["geometry"]["coordinates"]).T[:2]
        part["properties"] |= {
            "start_m": 0,
            "end_m": 6_371_008.8 * np.hypot(np.diff(north), np.diff(east) * np.cos(north[1:])).sum(),
        }
        (tmp_path / "part.geojson").write_text(json.dumps(part))
        stated, plain = (
            load_route(path, name, []) for path in (tmp_path / "part.geojson", data / "gnss/network_airport.geojson")
        )
        for feature in reference:
            known = feature["properties"]
            if known["netelement_id"] == name and known["original_position_type"] != "PROPAGATED":
                fix, theirs = (
                    earth_xyz(known["original_lat"], known["original_lon"]),
                    earth_xyz(*feature["geometry"]["coordinates"][1::-1]),
                )
                along_m.append(abs(stated.project(fix).chainage_m - known["measure_meters"]))
                apart_m.append(abs(plain.project(fix).chainage_m - plain.project(theirs).chainage_m))
    print(f"{len(along_m)} fixes: measure within {max(along_m):.2f} m, projected point within {max(apart_m):.2f} m")
    assert len(along_m) == 1098
    assert max(along_m) <= 1
    assert max(apart_m) <= 1


@pytest.mark.parametrize("run", RUNS)
def test_gnss_alone_gives_passes_only_under_open_sky_and_in_their_place(work, data, run):
    work.write("railedge.toml", on_route(data, RUNS[run][0]))
    truth_m, began_s = sky_track(data, run)
    trip = record(work, "a.rail", block_of(truth_m, has_tacho=False, began_s=began_s))
    work.run("analyze", trip, "--gnss", fixes_of(data, run))
    rows = placed(work.results())
    starts_m = column(rows, "start_m")
    print(f"{run}: {len(rows)} passes, at worst {errors_m(rows, truth_m, began_s).max():.1f} m out")
    assert len(rows) >= 60
    assert starts_m == sorted(set(starts_m))
    assert all(any(a <= parse_time(row["time"]) - began_s <= b for a, b in RUNS[run][1]) for row in rows)
    assert errors_m(rows, truth_m, began_s).max() < 5


@pytest.mark.parametrize("run", [28573, 28586, 28876, 29083])
def test_real_faults_never_pull_a_simulated_tachometer_out_of_place(work, data, run):
    work.write("railedge.toml", on_route(data, RUNS[run][0], TACHO))
    truth_m, began_s = sky_track(data, run)
    work.run("analyze", record(work, "a.rail", block_of(truth_m, began_s=began_s)), "--gnss", fixes_of(data, run))
    rows = placed(work.results())
    errors = errors_m(rows, truth_m, began_s)
    print(f"{run}: {len(rows)} of {np.ptp(truth_m) / 25:.0f} passes, at worst {errors.max():.1f} m out")
    assert len(rows) >= 0.7 * np.ptp(truth_m) / 25
    assert errors.max() < 5


@pytest.mark.parametrize("tacho", ["", TACHO], ids=["alone", "fused"])
def test_a_run_that_leaves_the_line_and_later_strays_across_it_gives_no_pass_beyond_the_junction(work, data, tacho):
    work.write("railedge.toml", on_route(data, L36_A, tacho))
    truth_m, began_s = sky_track(data, 28586)
    trip = record(work, "a.rail", block_of(truth_m, has_tacho=bool(tacho), began_s=began_s))
    work.run("analyze", trip, "--gnss", fixes_of(data, 28586))
    route = load_route(data / "gnss" / "network_airport.geojson", "", names(L36_A[:2]))
    far_east = next(csv.DictReader(fixes_of(data, 28876).open()))
    junction_m = route.project(earth_xyz(float(far_east["latitude"]), float(far_east["longitude"]))).chainage_m
    beyond_m = max(column(placed(work.results()), "end_m")) - junction_m
    print(f"The last pass ends {beyond_m:.0f} m beyond the junction.")
    assert -50 < beyond_m < 100
