-- The value that an editor has last given each config option of a session, as JSON, and the participant
-- that was active then. Some editors send these again whenever they connect.
CREATE TABLE editor_choices (
    session TEXT NOT NULL,
    option TEXT NOT NULL,
    value TEXT NOT NULL,
    participant TEXT NOT NULL,
    PRIMARY KEY (session, option)
) STRICT, WITHOUT ROWID;
