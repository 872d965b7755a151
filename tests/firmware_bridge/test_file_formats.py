import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from nptdms import ChannelObject, TdmsWriter
from pyarrow import parquet
from scipy import io

from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.firmware_bridge.recordings.recording import Recording
from support.signals import HEADER, config_of, lines_of, run_table
from support.workspace import TRACK_CONFIG, timeless

NAMES = ["km", "speed_kmh", "left", "right"]
TABLE = run_table(to_m=2)
FIXED_CONFIG = TRACK_CONFIG.split("[position]")[0] + '[position]\nsource="fixed"\nwindow_samples=128\ninterval_s=1'


def named(table):
    """In another order than the config's, which only the names can put right."""
    return {name.title(): table[:, NAMES.index(name)].copy() for name in reversed(NAMES)}


def xlsx(path, table, sheets=("Run",)):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the left and right rails", 2026])
    for sheet in map(book.create_sheet, sheets):
        for row in ([], [None, "Run 7"], [None, *named(table)], [None, "m/s²", "m/s²", "km/h", "km"], []):
            sheet.append(row)
        for row in table[:, ::-1].tolist():
            sheet.append([None, *(None if np.isnan(value) else value for value in row)])
    book.save(path)


def tdms(path, table, groups=("run",), **properties):
    with TdmsWriter(path) as writer:
        for part in np.array_split(table, 3):
            channels = [(group, *column) for group in groups for column in named(part).items()]
            writer.write_segment([ChannelObject(*channel, properties) for channel in channels])


def matlab_73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            is_text = isinstance(value, str)
            file[name] = np.atleast_2d(np.array(list(map(ord, value)), "u2") if is_text else value).T
            file[name].attrs["MATLAB_class"] = np.bytes_("char" if is_text else "double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def npy(path, array):
    with path.open("wb") as file:
        np.save(file, array)


def npz(path, **arrays):
    with path.open("wb") as file:
        np.savez(file, **arrays)


def with_nulls(table):
    return pa.table({name: pa.array(values, from_pandas=True) for name, values in named(table).items()})


WRITERS = {
    "xlsx": xlsx,
    "tdms": lambda path, table: tdms(path, table, wf_increment=0.0005),
    "parquet": lambda path, table: parquet.write_table(with_nulls(table), path, row_group_size=5000),
    "npy": npy,
    "npy by rows": lambda path, table: npy(path, table.T),
    "npy records": lambda path, table: npy(path, np.rec.fromarrays(named(table).values(), names=list(named(table)))),
    "npz": lambda path, table: npz(path, **named(table), fs=2000, unit="m/s^2", other=np.zeros((9, 4))),
    "npz matrix": lambda path, table: npz(path, data=table[:, ::-1], columns=NAMES[::-1]),
    "mat": lambda path, table: io.savemat(path, named(table) | {"note": "run 7"}, oned_as="column"),
    "mat struct": lambda path, table: io.savemat(path, {"run": named(table), "Fs": 2000}, do_compression=True),
    "mat matrix": lambda path, table: io.savemat(path, {"d": table[:, ::-1], "names": np.array(NAMES[::-1], object)}),
    "mat 7.3": lambda path, table: matlab_73(path, {f"run/{name}": v for name, v in named(table).items()}),
    "mat 7.3 matrix": lambda path, table: matlab_73(path, {"data": table, "fs": 2000.0, "unit": "m/s2"}),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.dat"


def read(path, config=TRACK_CONFIG):
    return list(Recording(path, config_of(config)).blocks())


@pytest.mark.parametrize("form", WRITERS)
def test_each_format_gives_its_values_and_an_empty_cell_is_a_gap(path, form):
    table = run_table(to_m=2 if form == "xlsx" else 350)  # several batches
    table[[50, 51], [2, 3]] = np.nan
    WRITERS[form](path, table)
    blocks, kept = read(path), np.delete(table, [50, 51], axis=0)
    np.testing.assert_array_equal(np.concatenate([b.accel_ms2 for b in blocks]), kept[:, 2:].astype(np.float32))
    np.testing.assert_allclose(np.concatenate([b.position for b in blocks]), kept[:, 0] * 1000)
    np.testing.assert_allclose(np.concatenate([b.speed_mps for b in blocks]), 67 / 3.6, rtol=1e-6)
    assert [block.first_index for block in blocks if block.after_noise] == [50]
    assert [block.first_index for block in read(path, FIXED_CONFIG) if block.after_noise] == [52]


@pytest.mark.parametrize("form", WRITERS)
def test_a_file_that_was_cut_is_refused(path, form):
    WRITERS[form](path, TABLE)
    whole = path.read_bytes()
    for length in (20, 40, 150, len(whole) // 3 + 5, len(whole) // 2, len(whole) - 30):
        path.write_bytes(whole[:length])
        with pytest.raises(RailedgeError, match=r"cut short|no column"):
            read(path)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: xlsx(path, TABLE, ("Up", "Down")), "sheets 'Up', 'Down' all fit"),
        (lambda path: tdms(path, TABLE, ("up", "down")), "'down', 'up' all fit"),
        (lambda path: npz(path, up=TABLE, down=TABLE), "'up', 'down' all fit"),
        (lambda path: tdms(path, TABLE, wf_increment=0.001), "1000 Hz, but sensor.rate_hz is 2000"),
        (lambda path: tdms(path, TABLE, unit_string="g"), "in g, but sensor.unit is m/s2"),
        (lambda path: io.savemat(path, named(TABLE) | {"Fs": 5000}), "5000 Hz"),
        (lambda path: matlab_73(path, named(TABLE) | {"unit": "g"}), "in g, but"),
        (lambda path: npz(path, **named(TABLE), time_s=np.arange(len(TABLE)) / 500), "500 Hz"),
        (lambda path: parquet.write_table(with_nulls(TABLE).replace_schema_metadata({"fs": "50"}), path), "50 Hz"),
        (lambda path: parquet.write_table(with_nulls(TABLE).drop(["Left"]), path), "no column 'left'. It has Right"),
        (lambda path: npz(path, **named(TABLE) | {"Left": TABLE[1:, 2]}), "but 'Right' has"),
        (lambda path: npz(path, **named(TABLE) | {"Left": TABLE[:, 2] * 1j}), "real numbers"),
        (lambda path: npz(path, **named(TABLE), notes={"a": 1}), "never unpickled"),
        (lambda path: npy(path, TABLE.astype(object)), "never unpickled"),
        (lambda path: npy(path, TABLE[:, 1:]), "× 3, but sensor.columns lists 4"),
        (lambda path: npy(path, TABLE * np.nan), "no row has a plausible number"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(path, write, cause):
    write(path)
    with pytest.raises(RailedgeError, match=cause):
        read(path)


def test_a_matlab_file_that_crashes_its_library_is_refused(work):
    io.savemat(work / "run.mat", {"data": TABLE})
    work.write("run.mat", (work / "run.mat").read_bytes().replace(b"data\x09", b"data\x08"))
    assert "damaged" in work.refusal("analyze", "run.mat")


def test_a_tdms_waveform_gives_its_date(path):
    tdms(path, TABLE, wf_start_time=np.datetime64("2026-01-01T00:00:00.5"))
    assert read(path)[0].stream.start_s == pytest.approx(1_767_225_600.5, abs=1e-3)
    tdms(path, TABLE, wf_start_time=np.datetime64("1904-01-01T00:00:00"))
    assert read(path)[0].stream.start_s is None


def test_analyze_gives_the_same_results_from_each_format(work):
    table, forms = run_table(to_m=26, amplitude=3), ["xlsx", "tdms", "parquet", "npy", "mat", "mat 7.3"]
    for form in forms:
        WRITERS[form](work / form, table)
    work.run("analyze", work.write("run.csv", HEADER + "".join(lines_of(table))), *forms, "--time", "2026-01-01")
    rows = [row for row in timeless(work.results()) if row["rail"] == "left" and float(row["start_m"]) == 0]
    assert len(rows) == 1 + len(forms)
    assert len({(row["accel_100_300_ms2"], row["wavelength_mm"]) for row in rows}) == 1
    assert float(rows[0]["wavelength_mm"]) == pytest.approx(200, rel=0.02)
