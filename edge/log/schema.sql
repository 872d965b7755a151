-- The log as it is created today. Each change here needs a script in migrations/.

-- Facts: what was measured and what was done to the rail. Times are seconds since 1970, UTC.

-- One row.
CREATE TABLE this_log (
    id TEXT NOT NULL,  -- random, since two cars may share a name
    office TEXT,  -- in an office log, its settings as JSON
    algorithms INTEGER NOT NULL DEFAULT 1  -- the version that every row has, or is queued to get
);
INSERT INTO this_log (id) VALUES (lower(hex(randomblob(6))));

CREATE TABLE acquisitions (
    id INTEGER PRIMARY KEY,
    car TEXT NOT NULL,
    key TEXT NOT NULL,  -- a hash of a file's content, or a random name for a live stream
    start_s REAL NOT NULL,
    dated_by INTEGER NOT NULL,  -- 0 nothing, 1 the system clock, 2 a synchronised one, 3 GNSS, 4 the sender or the user
    own_name TEXT,  -- in an office: the car's name in its own log, where `car` may have to tell two apart
    UNIQUE (car, key)
);

CREATE TABLE segments (
    id INTEGER PRIMARY KEY,
    line TEXT NOT NULL,
    rail TEXT NOT NULL,
    start_m REAL NOT NULL,
    end_m REAL NOT NULL,
    plan TEXT,  -- in an office: which history gave each kind of pass its rows, as JSON
    UNIQUE (line, start_m, end_m, rail)
);

-- Rigs, responses, rules and bundle manifests as JSON, named by their content.
CREATE TABLE records (
    id TEXT PRIMARY KEY,
    json TEXT NOT NULL
);

-- The networks that read a history, so that the log can rebuild one with no other file.
CREATE TABLE graphs (
    bundle_id TEXT NOT NULL REFERENCES records,
    network TEXT NOT NULL,
    graph BLOB NOT NULL,
    PRIMARY KEY (bundle_id, network)
);

CREATE TABLE passes (
    id INTEGER PRIMARY KEY,
    acquisition_id INTEGER NOT NULL REFERENCES acquisitions,
    first_sample INTEGER NOT NULL,
    rail TEXT NOT NULL,
    segment_id INTEGER NOT NULL REFERENCES segments,
    time_s REAL NOT NULL,
    rig_id TEXT NOT NULL REFERENCES records,
    side TEXT NOT NULL,
    load TEXT NOT NULL,
    form TEXT NOT NULL,
    simulated INTEGER NOT NULL,
    direction INTEGER NOT NULL,
    speed_mps REAL,
    ground_speed_mps REAL,
    speed_spread REAL NOT NULL,
    faults TEXT NOT NULL,
    features BLOB,  -- arrays are little-endian float32
    signature BLOB,
    spectrum BLOB,  -- without the wheel
    rail_spectrum BLOB,  -- without the wheel, joints and welds
    wavelength_mm REAL,
    prominence_db REAL,
    bundle_id TEXT REFERENCES records,
    network_life REAL,
    offset_ms2 REAL,
    version INTEGER NOT NULL DEFAULT 0,  -- grows with each change that the car makes: see database.py
    origin TEXT,  -- in an office: the log that measured it
    own_rules_id TEXT REFERENCES records,  -- in an office: the rules that it had in that log
    was_flagged INTEGER,  -- only from an office of format 1, which kept the car's own verdict and not its refits
    isolated BLOB,  -- float16: see measurements/isolated.py. NULL from format 1, whose rail_spectrum holds the wheel
    wheel TEXT,  -- JSON: the state of the wheel on this side, on one pass in each 600 m
    UNIQUE (acquisition_id, first_sample, rail)
);
CREATE INDEX passes_by_version ON passes (acquisition_id, version, first_sample, rail, origin);
CREATE INDEX passes_by_segment ON passes (segment_id, time_s);
CREATE INDEX passes_by_time ON passes (time_s);
CREATE INDEX passes_with_wheel ON passes (time_s) WHERE wheel NOT NULL;

-- A merge must tell a pass that was removed from one that a log never had.
CREATE TABLE removed_passes (
    acquisition_id INTEGER NOT NULL REFERENCES acquisitions,
    first_sample INTEGER NOT NULL,
    rail TEXT NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (acquisition_id, first_sample, rail)
) WITHOUT ROWID;

-- When `recompute --since` said that the car became what it is. No pass is held against one from before.
-- An office also has time 0 for each car whose refits it knows.
CREATE TABLE refits (
    origin TEXT NOT NULL,  -- in an office, the car's log. Otherwise ''
    time_s REAL NOT NULL,
    PRIMARY KEY (origin, time_s)
);

-- When a response stopped describing the car. Only passes from then on may take a response that is unlike it.
CREATE TABLE response_ends (
    response_id TEXT PRIMARY KEY,
    time_s REAL NOT NULL
);

-- In a car's log: the calibration and the limits that are in force on each line.
CREATE TABLE line_rules (
    line TEXT PRIMARY KEY,
    rules_id TEXT NOT NULL REFERENCES records,
    applied_ns INTEGER NOT NULL
);

CREATE TABLE marks (
    line TEXT NOT NULL,
    rail TEXT NOT NULL,
    from_m REAL NOT NULL,
    to_m REAL NOT NULL,
    time_s REAL NOT NULL,
    kind TEXT NOT NULL,
    note TEXT NOT NULL DEFAULT '',
    version INTEGER NOT NULL DEFAULT 0,
    note_version INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (line, rail, from_m, to_m, time_s, kind)
) WITHOUT ROWID;

-- Kept so that a merge does not bring them back.
CREATE TABLE undone_marks AS SELECT * FROM marks;
CREATE UNIQUE INDEX undone_marks_by_key ON undone_marks (line, rail, from_m, to_m, time_s, kind);

-- Derived from the facts in time order, and rebuilt when they or the rules change.

CREATE TABLE roughness (
    pass_id INTEGER PRIMARY KEY REFERENCES passes,
    response_id TEXT NOT NULL REFERENCES records,
    rms_um BLOB NOT NULL,
    depth_um BLOB NOT NULL,
    third_octaves_db BLOB NOT NULL,
    shortest_mm REAL NOT NULL,
    rough_features BLOB,
    rough_signature BLOB,
    rough_wavelength_mm REAL,
    rough_prominence_db REAL,
    bounds_um BLOB,  -- the low ends of the RMS's interval, and then the high ends
    doubts TEXT NOT NULL DEFAULT '',
    track BLOB  -- by third of an octave: the correction, and the pattern of the pads. Last, 1 on another form of track
);

CREATE TABLE derived (
    pass_id INTEGER PRIMARY KEY REFERENCES passes,
    rules_id TEXT NOT NULL REFERENCES records,
    calibration_id TEXT,
    life INTEGER NOT NULL,
    life_ended INTEGER NOT NULL,
    quality TEXT NOT NULL,
    unavailable TEXT NOT NULL,
    chi_pass REAL,
    chi REAL,
    corrugated INTEGER,
    life_left_low REAL,
    life_left REAL,
    life_left_high REAL,
    forecast TEXT,  -- JSON: for each step ahead, the CHI between its low and high ends
    step_s REAL NOT NULL,
    days_to_limit_low REAL,
    days_to_limit REAL,
    days_to_limit_high REAL,
    days_from TEXT,
    curve_days REAL,  -- kept where the network gave the date too, so that the next one can be held against it
    algorithms INTEGER NOT NULL DEFAULT 1,  -- the version that made this row
    -- These replace their namesakes in `roughness`, where the segment's other passes have corrected or flagged them.
    settled_rms_um BLOB,
    settled_depth_um BLOB,
    settled_bounds_um BLOB,
    settled_third_octaves_db BLOB
);

-- The periods in which one side of a car was not as it had been.
CREATE TABLE car_faults (
    rig_id TEXT NOT NULL REFERENCES records,
    side TEXT NOT NULL,
    from_s REAL NOT NULL,
    to_s REAL NOT NULL,
    reason TEXT NOT NULL  -- a word of `quality`
);
CREATE INDEX car_faults_by_time ON car_faults (rig_id, side, to_s);

-- The queue of what is out of date, and the states that its work can resume from: see stale.py.
CREATE TABLE stale (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    task INTEGER NOT NULL,
    subject NOT NULL,
    since_s REAL NOT NULL
);
CREATE INDEX stale_by_subject ON stale (task, subject, since_s);

CREATE TABLE checkpoints (
    task INTEGER NOT NULL,
    subject NOT NULL,
    time_s REAL NOT NULL,
    passes_since_kept INTEGER NOT NULL,
    state TEXT NOT NULL
);
CREATE INDEX checkpoints_by_time ON checkpoints (task, subject, time_s);
CREATE INDEX checkpoints_not_kept ON checkpoints (task, subject) WHERE passes_since_kept > 0;

-- The waveforms that a merge has yet to copy.
CREATE TABLE due_waveforms (
    pass_id INTEGER PRIMARY KEY REFERENCES passes,
    source_id TEXT NOT NULL,
    source_pass_id INTEGER NOT NULL
);

CREATE VIEW forecasts AS
SELECT pass_id, step.key + 1 AS steps_ahead, time_s + (step.key + 1) * step_s AS time_s,
    json_extract(step.value, '$[1]') AS chi, json_extract(step.value, '$[0]') AS chi_low,
    json_extract(step.value, '$[2]') AS chi_high
FROM derived JOIN passes ON passes.id = pass_id, json_each(forecast) AS step;

-- How each run went.

CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    is_live INTEGER NOT NULL,
    updated_s REAL NOT NULL,
    beat_s REAL NOT NULL,  -- the same moment on the monotonic clock, which never jumps
    ended INTEGER NOT NULL,
    status TEXT NOT NULL,  -- JSON
    origin TEXT UNIQUE  -- in an office: its car's log, and its id there
);

CREATE TABLE timings (
    pass_id INTEGER PRIMARY KEY REFERENCES passes,
    run_id INTEGER NOT NULL REFERENCES runs,
    latency_ms REAL NOT NULL,
    missed INTEGER NOT NULL,
    wait_ms REAL NOT NULL,
    decode_ms REAL NOT NULL,
    cut_ms REAL NOT NULL,
    measure_ms REAL NOT NULL,
    life_ms REAL NOT NULL,
    history_ms REAL NOT NULL
);
CREATE INDEX timings_by_run ON timings (run_id);

CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    run_id INTEGER NOT NULL REFERENCES runs,
    time_s REAL NOT NULL,
    kind TEXT NOT NULL,
    message TEXT NOT NULL
);
CREATE INDEX events_by_run ON events (run_id);

-- What `railedge locate` has said, until the daemon takes it.
CREATE TABLE locations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    told_s REAL NOT NULL,  -- on the monotonic clock
    at_m REAL NOT NULL,
    line TEXT,
    facing INTEGER
);
