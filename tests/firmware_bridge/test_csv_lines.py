import numpy as np
import pytest

from railedge.firmware_bridge.errors import RailedgeError
from railedge.firmware_bridge.recordings.recording import Recording
from railedge.firmware_bridge.wire.csv_lines import CsvDecoder
from support.signals import HEADER, config_of, lines_of, run_table, split_at_random
from support.workspace import BEARING_CONFIG, TRACK_CONFIG

TABLE = run_table(to_m=3)
LINES = lines_of(TABLE)
CLEAN = HEADER + "".join(LINES)


def decode(chunks, config=TRACK_CONFIG):
    decoder = CsvDecoder(config_of(config))
    return [block for chunk in chunks for block in decoder.feed(chunk)], decoder.rejected


def read_file(tmp_path, text):
    (tmp_path / "run.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return list(Recording(tmp_path / "run.csv", config_of()).blocks())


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
    "text in other columns": "when,who,why,how,what," + HEADER + "".join("09:30:01,a,b,c,d," + x for x in LINES),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_same_samples(tmp_path, form):
    blocks = read_file(tmp_path, SAVED_AS[form])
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
    ],
    ids=["renamed", "foreign", "twice", "narrow", "UTF-16", "empty"],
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
