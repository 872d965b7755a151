CREATE TABLE waveforms (
    pass_id INTEGER PRIMARY KEY,
    segment_id INTEGER NOT NULL,
    time_s REAL NOT NULL,
    gap_s REAL NOT NULL,  -- between its neighbours, were it dropped
    channels INTEGER NOT NULL
);
CREATE INDEX waveforms_by_segment ON waveforms (segment_id, time_s);
CREATE INDEX waveforms_by_gap ON waveforms (gap_s, time_s);
CREATE TABLE points (pass_id INTEGER PRIMARY KEY, accel_ms2 BLOB NOT NULL);
