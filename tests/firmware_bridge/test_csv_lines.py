import numpy as np
import pytest

from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.recordings.recording import Recording
from railedge.firmware_bridge.wire.csv_lines import CsvDecoder
from support.mutation import ROUNDS, mutants
from support.signals import HEADER, config_of, lines_of, run_table, split_at_random
from support.workspace import BEARING_CONFIG, TRACK_CONFIG

FIXED_CONFIG = BEARING_CONFIG.replace("horizontal", "left").replace("vertical", "right")
TABLE = run_table(to_m=3)
LINES = lines_of(TABLE)
CLEAN = HEADER + "".join(LINES)


def decode(chunks, config=TRACK_CONFIG):
    decoder = CsvDecoder(config_of(config))
    return [block for chunk in chunks for block in decoder.feed(chunk)], decoder.rejected


def read_file(tmp_path, text):
    (tmp_path / "run.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return list(Recording(tmp_path / "run.csv", config_of()).blocks())


def among(*remarks):
    return HEADER + "".join(line + remarks[n // 9 % len(remarks)] * (n % 9 == 0) + "\n" for n, line in enumerate(LINES))


def accel_of(blocks):
    return np.concatenate([block.accel_ms2 for block in blocks])


def in_order(blocks):
    """All that a reader can tell from the blocks, whatever their sizes."""
    return [
        (block.first_index + at, block.after_noise and not at, *row)
        for block in blocks
        for at, row in enumerate(block.accel_ms2.tolist())
    ]


SAVED_AS = {
    "no header": "".join(LINES),
    "CRLF and a byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": "  " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "titles": "Run 7,,,\nExported 2026-03-01\n\n" + CLEAN,
    "units under the header": HEADER + "km,km/h,m/s2,m/s2\n" + "".join(LINES),
    "upper case": CLEAN.upper(),
    "words": CLEAN.replace("speed_kmh", "Speed Kmh"),
    "a true minus sign": CLEAN.replace("-", "−"),
    "empty lines": CLEAN.replace("\n", "\n\n"),
    "no last line end": CLEAN.rstrip(),
    "a separator after each line": CLEAN.replace("\n", ",\n"),
    "other order": "right,left,speed_kmh,km\n" + "".join(lines_of(TABLE[:, ::-1])),
    "units in the header": "km (km),speed_kmh [km/h],left (m/s²),Right (m/s^2)\n" + "".join(LINES),
    "units in a header of spaces": "km speed_kmh left (m/s2) right (m/s2)\n" + "".join(LINES).replace(",", " "),
    "longer names": "Track km,Speed kmh,Left axle box,Right axle box\n" + "".join(LINES),
    "a header in a comment": "# right left speed_kmh km\n" + "".join(lines_of(TABLE[:, ::-1])).replace(",", " "),
    "a padded title and no header": "Run 7,,,\n" + "".join(LINES),
    "numbers in titles": "Sample rate,2 kHz\nRange,1,2,3,4\nn," + HEADER + "".join("7," + line for line in LINES),
    "comments": among("# wheel 3, left, 2, 1", "; 21 stopping", "% note", "// left right km speed_kmh", "#####"),
    "comments that look like rows": "n," + HEADER + "# gain,1,2,3,4\n".join("7," + line for line in LINES),
    "titles among the data": among("Section 2", "Tunnel,,,", ",,,", "-----", HEADER, HEADER + "km,km/h,m/s2,m/s2"),
    "a footer": CLEAN + "\nEnd of file\nRows,323\n",
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": "".join('"' + x.replace(",", '","').replace(".", ",") + '"\n' for x in CLEAN.split()),
    "an empty first column": "".join(";" + line.replace(",", ";") + "\n" for line in CLEAN.split()),
    "separators in quotes": "note," + HEADER + "".join('"a;b, c",' + line for line in LINES),
    "a separator after the header": HEADER.replace("\n", ",\n") + "".join(LINES),
    "a separator after each sample": HEADER + "".join(LINES).replace("\n", ",\n"),
    "text in other columns": "when,who,why,how,what," + HEADER + "".join("09:30:01,a,b,c,d," + x for x in LINES),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_same_samples(tmp_path, capsys, form):
    blocks = read_file(tmp_path, SAVED_AS[form])
    assert not capsys.readouterr().err
    assert not any(block.after_noise for block in blocks)
    np.testing.assert_array_equal(np.concatenate([b.accel_ms2 for b in blocks]), TABLE[:, 2:].astype(np.float32))
    np.testing.assert_allclose(np.concatenate([b.position for b in blocks]), TABLE[:, 0] * 1000)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("left", "links"), "no column 'left'"),
        (CLEAN.replace(HEADER, "a,b,c,d\n"), "no column 'left'"),
        ("km,speed_kmh,left,right,left\n" + "".join(line[:-1] + ",1\n" for line in LINES), "two columns named"),
        ("1,2,3\n" * 200, "3 cells"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("", "no samples"),
        (CLEAN.replace("left", "left (g)"), "'left' is in g, but sensor.unit is m/s2"),
        (CLEAN.replace("left", "left [mg]"), "counts_per_g = 1000"),
        (HEADER + "m,km/h,m/s2,m/s2\n" + "".join(LINES), "'km' is in m, but position.unit is km"),
        (CLEAN + CLEAN.replace("speed_kmh", "speed_kmh (mph)"), "mph, but position.speed_unit is km/h"),
        ("# Sampling frequency (kHz): 2.5\n" + CLEAN, "2500 Hz, but sensor.rate_hz is 2000"),
        ("Time (ms)," + HEADER + "".join(f"{n},{x}" for n, x in enumerate(LINES)), "1000 Hz, but .* 2000"),
        (CLEAN + '"1,000.5",67,1,1\n', "'1,000.5' seems to have a thousands"),
        (CLEAN.replace(",", "\t") + "1\t67\t1,250\t1\n", "'1,250' seems to have a thousands"),
        ("# Unit: g\n" + CLEAN, "in g, but sensor.unit is m/s2"),
        (CLEAN + "1,67,(0.5),1\n" * 9, "negative number"),
        ("1.000,5;67;1;1\n", "thousands"),
        ("1\t67\t-190\t13,022\n" * 9, "'13,022' seems to have a thousands"),
        (HEADER + "".join(LINES).replace(".", ","), "decimal comma"),
        (CLEAN.replace(",67,", ",,"), "no line has a plausible number"),
        (HEADER.replace("\n", ",x" * 600 + "\n") + "1," * 603 + "1\n", "604 columns .* limit of 512"),
        ("words\n" * 10_001 + CLEAN, "first 10,000 lines"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(RailedgeError, match=cause):
        read_file(tmp_path, text)


@pytest.mark.parametrize("seed", range(8))
def test_garbage_is_counted_and_skipped_however_the_bytes_are_split(seed):
    garbage = [b"boot v1\n", b"\xff\xfe\0\x81\n", b"1,2,3\n1,2,3,4,5\n", b"1,67,nan,0\n", b"1,67,,0\n", b'1,67,"1,0\n']
    garbage += [b"1,67,1e30,0\n", b"7" * 9000 + b"\n", b"1,67,1_0,0\n", b"1,67,0." + b"1" * 5000 + b",0\n"]
    lines = [line.encode() for line in LINES]
    for number, junk in enumerate(garbage):
        lines.insert(20 * number + 5, junk)
    blocks, rejected = decode(split_at_random(b"".join(lines), seed, largest=8 * 4**seed))
    assert rejected == len(garbage) + 1
    assert sum(block.after_noise for block in blocks) == len(garbage)
    np.testing.assert_array_equal(np.concatenate([b.accel_ms2 for b in blocks]), TABLE[:, 2:].astype(np.float32))


def test_without_chainage_a_damaged_line_is_a_lost_sample_and_a_banner_is_not():
    blocks, _ = decode([b"1,2\n1,#\n3,4\nlow battery\n5,6\n7,89,10\n1,1\n"], BEARING_CONFIG)
    assert [block.first_index for block in blocks] == [0, 2, 3, 6]
    assert blocks[0].accel_ms2[0].tolist() == pytest.approx([9.80665, 2 * 9.80665])


def test_random_bytes_never_crash_the_decoder():
    rng = np.random.default_rng(0)
    alphabet = np.frombuffer(b'0123456789,,,..-e \t;"\r\n\n\0\xff', np.uint8)
    blocks, rejected = decode([CLEAN.encode(), *(rng.choice(alphabet, 500).tobytes() for _ in range(200))])
    assert rejected > 1000
    assert all(np.isfinite(block.accel_ms2).all() for block in blocks)


def test_a_later_header_is_obeyed():
    blocks, _ = decode([(CLEAN + SAVED_AS["other order"]).encode()])
    np.testing.assert_array_equal(
        np.concatenate([b.accel_ms2 for b in blocks]), np.tile(TABLE[:, 2:], (2, 1)).astype("f")
    )


def test_fragments_at_any_number_of_reconnections_never_stop_the_feed():
    decoder = CsvDecoder(config_of())
    for _ in range(200):
        assert len(decoder.feed(b"67,1.5,2\n1,67,1.5,2\n")) == 1
        decoder.restart()
    assert decoder.rejected == 200


@pytest.mark.parametrize(("start", "most_bytes"), [(b"", 1 << 16), (CLEAN.encode(), 1 << 21)], ids=["first", "later"])
def test_a_file_with_an_endless_line_is_refused_near_its_start(start, most_bytes):
    decoder = CsvDecoder(config_of(), from_file=True)
    decoder.feed(start)
    with pytest.raises(RailedgeError, match="limit of 4,096 bytes"):
        for _ in range(most_bytes // 3000):
            decoder.feed(b"1.5," * 750)


@pytest.mark.parametrize("cell", ["", "NaN", "#N/A", "n/a", '""', "-"])
def test_an_empty_cell_in_a_file_keeps_its_place_in_time(cell):
    text = f"horizontal;vertical\n{cell};1\n2;2\n# note\n;\n3;3\n{cell};4\n5;{cell}\n6;6\n"
    blocks = CsvDecoder(config_of(BEARING_CONFIG), from_file=True).feed(text.encode())
    assert [row[:2] for row in in_order(blocks)] == [(1, True), (2, False), (5, True)]


@pytest.mark.parametrize("at", [0, 1, 2, 150])
@pytest.mark.parametrize(
    "interruption",
    [
        "ets Jun  8 2016 00:22:57\r\nrst:0x1 (POWERON_RESET),boot:0x13\r\nclk_drv:0x00,q_drv:0x00\r\n",
        "left sensor is ready\n",
        "Sending km speed_kmh left right at 100 Hz\nSample rate: 100 Hz\n",
        "1.5,6" + HEADER,
        "9,9," + HEADER,
        HEADER[:-1] + "," + HEADER,
        "\x01\x02,7,8\n" * 80,
    ],
    ids=["boot", "a name", "all names", "cut", "glued", "doubled", "noise"],
)
def test_a_port_loses_no_sample_to_a_banner_or_a_damaged_header(interruption, at):
    lines = [HEADER, *LINES]
    lines.insert(at, interruption)
    blocks, _ = decode(line.encode() for line in lines)
    np.testing.assert_array_equal(accel_of(blocks), TABLE[:, 2:].astype(np.float32))


@pytest.mark.parametrize("title", ["# right and left axle", "Right and left axle", HEADER + "# right,and,left,axle"])
def test_a_title_that_mentions_the_channels_is_no_header(tmp_path, title):
    config = config_of(FIXED_CONFIG.replace('["left"', '["km", "speed_kmh", "left"').replace('"g"', '"m/s2"'))
    (tmp_path / "run.csv").write_text(title + "\n" + "".join(LINES))
    np.testing.assert_array_equal(accel_of(Recording(tmp_path / "run.csv", config).blocks()), TABLE[:, 2:].astype("f"))


@pytest.mark.parametrize("line", [b"1,67,\xa02,3", b'1,67,2,"3', b'1,67,"2"5,3', b'"1,67",2,3,4'])
def test_a_doubtful_line_is_read_alike_in_bulk_and_alone(line):
    good = LINES[0].encode()
    in_bulk, _ = decode([good, line + b"\n"])
    beside_noise, _ = decode([good, line + b"\nnoise\n"])
    assert in_order(in_bulk) == in_order(beside_noise)


def test_a_repeated_header_or_a_comment_on_a_port_is_no_gap():
    blocks, rejected = decode([among(HEADER, "# 21 C", HEADER + "km,km/h,m/s2,m/s2").encode()])
    assert (rejected, len(accel_of(blocks)), any(block.after_noise for block in blocks)) == (0, len(LINES), False)


def test_a_port_recovers_from_a_banner_that_looked_like_a_sample():
    blocks, _ = decode([b"1 2 3 4\n" + "".join(LINES).encode()])
    np.testing.assert_array_equal(accel_of(blocks)[1:], TABLE[50:, 2:].astype(np.float32))


@pytest.mark.parametrize("from_file", [False, True], ids=["port", "file"])
@pytest.mark.parametrize("config", [TRACK_CONFIG, FIXED_CONFIG], ids=["chainage", "fixed"])
def test_any_split_of_any_bytes_gives_the_same_samples_or_the_same_refusal(config, from_file):
    def outcome(chunks):
        decoder = CsvDecoder(settings, from_file=from_file)
        try:
            blocks = [block for chunk in chunks for block in decoder.feed(chunk)] + decoder.finish()
        except RailedgeError as error:
            return str(error)
        return in_order(blocks), decoder.rejected

    settings, read = config_of(config), 0
    for seed, data in enumerate(mutants([text.encode()[:700] for text in SAVED_AS.values()], ROUNDS)):
        whole = outcome([data])
        assert outcome(split_at_random(data, seed, largest=8 if seed % 2 else 200)) == whole, data
        read += not isinstance(whole, str)
    assert read > ROUNDS / 2
