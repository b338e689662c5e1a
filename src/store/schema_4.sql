-- Higher in a session that was used later. Unlike used_at, it holds when the clock is set back.
ALTER TABLE sessions ADD COLUMN use_order INTEGER NOT NULL DEFAULT 0;
UPDATE sessions SET use_order = ranked.place
FROM (SELECT id, row_number() OVER (ORDER BY used_at, rowid) AS place FROM sessions) AS ranked
WHERE ranked.id = sessions.id;
CREATE INDEX sessions_by_use ON sessions (use_order);
-- Triggers keep it, so that it also counts what an earlier tandem does that is still running.
CREATE TRIGGER order_new_session AFTER INSERT ON sessions BEGIN
    UPDATE sessions SET use_order = (SELECT max(use_order) + 1 FROM sessions) WHERE id = new.id;
END;
CREATE TRIGGER order_used_session AFTER UPDATE OF used_at ON sessions BEGIN
    UPDATE sessions SET use_order = (SELECT max(use_order) + 1 FROM sessions) WHERE id = new.id;
END;
-- No marker in the session's native sessions has a higher generation.
ALTER TABLE sessions ADD COLUMN generation INTEGER NOT NULL DEFAULT 0;
UPDATE sessions SET generation = max(used_at, coalesce(synced_at, 0));
