-- What a turn's checkpoint knows beside its first folder's trees. Those of the first format have no row.
CREATE TABLE checkpoint_details (
    session TEXT NOT NULL,
    turn INTEGER NOT NULL,
    began_at INTEGER,
    ended_at INTEGER,
    -- JSON.
    details TEXT NOT NULL,
    PRIMARY KEY (session, turn),
    FOREIGN KEY (session, turn) REFERENCES checkpoints ON DELETE CASCADE
) STRICT;
CREATE INDEX checkpoints_by_time ON checkpoints (at);
-- Where `tandem move` has taken a session's files, which its checkpoints then follow.
CREATE TABLE project_moves (
    id INTEGER PRIMARY KEY,
    session TEXT NOT NULL,
    old_folder TEXT NOT NULL,
    new_folder TEXT NOT NULL
) STRICT;
