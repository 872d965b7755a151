import json

import pytest

from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.common.times import parse_time
from railedge.firmware_bridge.gnss import Fix, NmeaDecoder, read_fixes
from support.signals import split_at_random

RECEIVERS = "beidou-gb bt451 garmin48 haicom-305N mtk-3301 neo-m8n nmea-rtk quectel-L70 ublox-8 ublox-zed-f9p-nmea"
GPS_ROLLOVER_S = 1024 * 7 * 86_400


def sentence(body):
    checksum = 0
    for code in body.encode():
        checksum ^= code
    return f"${body}*{checksum:02X}\r\n".encode()


@pytest.mark.parametrize("receiver", RECEIVERS.split())
def test_fixes_agree_with_gpsd(data, receiver):
    log, decoder = (data / "nmea" / f"{receiver}.nmea").read_bytes(), NmeaDecoder()
    ours = [fix for chunk in split_at_random(log, seed=0, largest=90) for fix in decoder.feed(chunk)]
    reports = map(json.loads, (data / "nmea" / f"{receiver}.expected.jsonl").read_text().splitlines())
    theirs = [report for report in reports if report["mode"] >= 2 and "time" in report]
    assert theirs
    for report in theirs:
        # gpsd moves one receiver's dates on by a rollover, and also reports sentences that have no date.
        time_s = parse_time(report["time"]) - GPS_ROLLOVER_S * (receiver == "neo-m8n")
        nearest = min(ours, key=lambda fix, time_s=time_s: abs(fix.time_s - time_s))
        is_same_fix = abs(nearest.time_s - time_s) < 0.01
        assert is_same_fix or (receiver in ("garmin48", "bt451") and abs(nearest.time_s - time_s) <= 1)
        tolerance = 1e-8 if is_same_fix else 3e-4
        assert (nearest.latitude, nearest.longitude) == pytest.approx((report["lat"], report["lon"]), abs=tolerance)
    assert len(ours) <= len({report["time"] for report in theirs}) + 2


def test_only_measured_fixes_with_a_true_checksum_are_given():
    good = "GNRMC,120000.50,A,3330.000,S,07030.000,W,30.0,90.0,020126,,,A"
    bad = [good.replace(",A,", ",V,"), good[:-1] + "E", good.replace("3330.000", ""), good.replace("020126", "")]
    feed = b"\xb5b\0,A*00" + b"".join(map(sentence, bad)) + sentence(good).replace(b"3330", b"3331") + sentence(good)
    assert NmeaDecoder().feed(feed) == [Fix(parse_time("2026-01-02T12:00:00.5Z"), -33.5, -70.5)]


def test_a_table_of_fixes_as_a_spreadsheet_saves_it(tmp_path):
    text = "\ufeffRun 4\r\nTime;Lat;Lon\r\n2026-01-02 12:00:01;50,5;4,25\r\n;;\r\n2026-01-02T12:00:00Z;;\r\n"
    (tmp_path / "fixes.csv").write_text(text)
    assert read_fixes(tmp_path / "fixes.csv") == [Fix(parse_time("2026-01-02T12:00:01Z"), 50.5, 4.25)]
    (tmp_path / "fixes.csv").write_text(text.replace("2026-01-02 ", "02/01/2026 "))
    with pytest.raises(RailedgeError, match=r"line 3: .* not an ISO 8601 time"):
        read_fixes(tmp_path / "fixes.csv")
