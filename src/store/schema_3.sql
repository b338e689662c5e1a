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
