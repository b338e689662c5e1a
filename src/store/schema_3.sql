-- Where the conversation is now, once it has left cwd at some time.
ALTER TABLE sessions ADD COLUMN folder TEXT;
-- 'plan' or 'read-only', while the models are to change no files.
ALTER TABLE sessions ADD COLUMN restriction TEXT;
-- As a harness's model or the user has given it.
ALTER TABLE conversations ADD COLUMN title TEXT;
ALTER TABLE conversations ADD COLUMN is_users_title INTEGER NOT NULL DEFAULT 0;
-- Every folder that a session's conversation has been in, since each may say who takes part.
CREATE TABLE visits (
    session TEXT NOT NULL,
    folder TEXT NOT NULL,
    PRIMARY KEY (session, folder)
) STRICT, WITHOUT ROWID;
-- Why a session gets no checkpoints.
ALTER TABLE sessions ADD COLUMN no_checkpoints TEXT;
-- The trees of a folder before and after a turn. They are empty for a turn that could only read.
CREATE TABLE checkpoints (
    session TEXT NOT NULL,
    turn INTEGER NOT NULL,
    folder TEXT NOT NULL,
    before TEXT NOT NULL,
    after TEXT,
    -- The turn may have changed files before the first was taken.
    is_late INTEGER NOT NULL,
    -- The user knows that the turn has left the conversation, and what became of its files.
    is_told INTEGER NOT NULL DEFAULT 0,
    at INTEGER NOT NULL,
    PRIMARY KEY (session, turn)
) STRICT, WITHOUT ROWID;
-- What redo can take back, for as long as the session has no more turns than it had then.
CREATE TABLE undos (
    id INTEGER PRIMARY KEY,
    session TEXT NOT NULL,
    conversation INTEGER NOT NULL,
    turn_count INTEGER NOT NULL,
    -- JSON lists.
    turns TEXT NOT NULL,
    events TEXT NOT NULL,
    -- The trees before and after it. They are empty if it changed no file.
    folder TEXT NOT NULL,
    before TEXT NOT NULL,
    after TEXT NOT NULL,
    is_finished INTEGER NOT NULL DEFAULT 0,
    at INTEGER NOT NULL
) STRICT;
-- The user has made it for a next command, and has not entered it yet.
ALTER TABLE sessions ADD COLUMN is_awaited INTEGER NOT NULL DEFAULT 0;
