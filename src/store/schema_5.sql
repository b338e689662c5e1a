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
