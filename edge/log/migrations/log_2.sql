-- From format 1. It does not write the table `passes` again, so it needs little time and disk even for a large log.
-- That is why its columns car_change and car_changed_under stay, unused.

ALTER TABLE this_log ADD COLUMN algorithms INTEGER NOT NULL DEFAULT 1;
ALTER TABLE derived ADD COLUMN algorithms INTEGER NOT NULL DEFAULT 1;
ALTER TABLE segments ADD COLUMN plan TEXT;
ALTER TABLE passes ADD COLUMN isolated BLOB;
ALTER TABLE passes ADD COLUMN wheel TEXT;
CREATE INDEX passes_with_wheel ON passes (time_s) WHERE wheel NOT NULL;
ALTER TABLE roughness ADD COLUMN bounds_um BLOB;
ALTER TABLE roughness ADD COLUMN doubts TEXT NOT NULL DEFAULT '';
ALTER TABLE roughness ADD COLUMN track BLOB;
ALTER TABLE derived ADD COLUMN settled_rms_um BLOB;
ALTER TABLE derived ADD COLUMN settled_depth_um BLOB;
ALTER TABLE derived ADD COLUMN settled_bounds_um BLOB;
ALTER TABLE derived ADD COLUMN settled_third_octaves_db BLOB;

ALTER TABLE refits RENAME TO old_refits;
CREATE TABLE refits (origin TEXT NOT NULL, time_s REAL NOT NULL, PRIMARY KEY (origin, time_s));
INSERT INTO refits SELECT '', time_s FROM old_refits;

CREATE TABLE response_ends (response_id TEXT PRIMARY KEY, time_s REAL NOT NULL);
CREATE TABLE line_rules (line TEXT PRIMARY KEY, rules_id TEXT NOT NULL REFERENCES records, applied_ns INTEGER NOT NULL);
CREATE TABLE car_faults (
    rig_id TEXT NOT NULL REFERENCES records, side TEXT NOT NULL,
    from_s REAL NOT NULL, to_s REAL NOT NULL, reason TEXT NOT NULL
);
CREATE INDEX car_faults_by_time ON car_faults (rig_id, side, to_s);
CREATE TABLE stale (id INTEGER PRIMARY KEY AUTOINCREMENT, task INTEGER NOT NULL, subject NOT NULL, since_s REAL NOT NULL);
CREATE INDEX stale_by_subject ON stale (task, subject, since_s);
CREATE TABLE checkpoints (
    task INTEGER NOT NULL, subject NOT NULL, time_s REAL NOT NULL, passes_since_kept INTEGER NOT NULL, state TEXT NOT NULL
);
CREATE INDEX checkpoints_by_time ON checkpoints (task, subject, time_s);
CREATE INDEX checkpoints_not_kept ON checkpoints (task, subject) WHERE passes_since_kept > 0;

-- Each unbroken series of flagged passes becomes one fault. Within a series, the two row numbers grow together.
WITH flagged AS (SELECT min(time_s) AS first_s, max(time_s) AS last_s FROM passes WHERE car_changed_under NOT NULL),
compared AS (
    SELECT rig_id, side, time_s, iif(car_changed_under = coalesce(response_id, ''), car_change, NULL) AS reason
    FROM flagged JOIN passes ON time_s BETWEEN first_s AND last_s LEFT JOIN roughness ON pass_id = id
    WHERE faults = '' AND rail_spectrum NOT NULL
),
numbered AS (
    SELECT *, row_number() OVER (PARTITION BY rig_id, side ORDER BY time_s)
        - row_number() OVER (PARTITION BY rig_id, side, reason ORDER BY time_s) AS series
    FROM compared
)
INSERT INTO car_faults SELECT rig_id, side, min(time_s), max(time_s), reason FROM numbered
WHERE reason NOT NULL GROUP BY rig_id, side, reason, series;

-- A car's review (task 1) resumes before its latest run, or before the fault that reaches into that run.
WITH latest AS (
    SELECT (SELECT rig_id FROM passes WHERE acquisition_id = acquisitions.id) AS rig, max(start_s) AS run_s
    FROM acquisitions WHERE rig NOT NULL GROUP BY rig
),
resumed AS (
    SELECT rig, min(run_s, coalesce(min(from_s), run_s)) - 0.001 AS at_s
    FROM latest LEFT JOIN car_faults ON rig_id = rig AND to_s >= run_s GROUP BY rig
),
sides AS (SELECT 'left' AS name UNION SELECT 'right')
INSERT INTO checkpoints SELECT 1, rig, at_s, 0, json_object('watches', json_group_object(name, json_object(
    'segment_ids', json((SELECT json_group_array(id) FROM (SELECT id FROM segments WHERE rail = name LIMIT 20))),
    'faults', json((SELECT json_group_array(json_array(from_s, to_s, reason)) FROM car_faults
        WHERE rig_id = rig AND side = name AND from_s < at_s))
))) FROM resumed, sides GROUP BY rig;
INSERT INTO stale SELECT NULL, 1, subject, since_s FROM checkpoints, due_reviews;

-- A car's line takes the rules of the pass that was stored on it last.
INSERT INTO line_rules SELECT line, rules_id, 0 FROM (
    SELECT line, max(passes.id) AS latest FROM segments JOIN passes ON segment_id = segments.id GROUP BY line
) JOIN derived ON pass_id = latest WHERE (SELECT office FROM this_log) IS NULL;

-- In a car's log, `basis` was "rules/bundle", with a third part if work was left. Such a segment needs its
-- roughness (task 0) and its history (task 2) again. Any other keeps its state as a checkpoint.
CREATE TEMP VIEW car_histories AS
SELECT segment_id, basis, state, basis LIKE rules_id || '/%' AND basis NOT LIKE '%/%/%' AS is_finished
FROM histories JOIN segments ON id = segment_id JOIN line_rules USING (line);
INSERT INTO stale SELECT NULL, task, segment_id, -9e999
FROM car_histories, (SELECT 0 AS task UNION SELECT 2) WHERE NOT is_finished;
INSERT INTO checkpoints
SELECT 2, segment_id, json_extract(state, '$.latest_s'), 0, json_object('histories', json_object('/' || basis || '/1', json(state)))
FROM car_histories WHERE is_finished AND json_valid(state);
INSERT INTO stale SELECT NULL, 2, segment_id, since_s FROM due_segments;

DROP VIEW car_histories;
DROP TRIGGER flag_changed;
DROP INDEX passes_once_flagged;
DROP INDEX passes_by_change;
DROP TABLE old_refits;
DROP TABLE histories;
DROP TABLE due_segments;
DROP TABLE due_reviews;
