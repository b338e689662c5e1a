-- A replica belongs to a participant, and is stored in its harness's format. A participant that is
-- named like its harness has no profile, so an earlier tandem that is still running adds valid rows.
-- The names in sessions.active, events.author, quarantine and colleagues are participants' too.
ALTER TABLE replicas ADD COLUMN profile TEXT;
ALTER TABLE replicas ADD COLUMN participant TEXT AS (coalesce(profile, harness));
DROP INDEX one_current_replica;
CREATE UNIQUE INDEX one_current_replica ON replicas (conversation, participant) WHERE role = 'current';
