-- The participant that the session has left at a usage limit, and when that limit resets.
ALTER TABLE sessions ADD COLUMN first_choice TEXT;
ALTER TABLE sessions ADD COLUMN first_choice_resets_at INTEGER;
-- The user has named the participant that stands in for it.
ALTER TABLE sessions ADD COLUMN is_stand_in_named INTEGER NOT NULL DEFAULT 0;
-- When the session last went back to a first choice unasked.
ALTER TABLE sessions ADD COLUMN returned_at INTEGER;
-- Any change of sides forgets the first choice, also one by an earlier tandem that is still running.
-- A change that is made for a limit stores it again.
CREATE TRIGGER forget_first_choice AFTER UPDATE OF active ON sessions
WHEN old.active != new.active BEGIN
    UPDATE sessions SET first_choice = NULL WHERE id = new.id;
END;
