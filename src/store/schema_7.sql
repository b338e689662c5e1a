-- Why tandem itself has added an event. Earlier releases knew that only by the event's words.
ALTER TABLE events ADD COLUMN origin TEXT;
UPDATE events SET origin = (
    SELECT CASE
        WHEN events.kind = 'note' THEN CASE
            WHEN text GLOB 'The user has taken back turns, but not what those did in git:*'
            THEN 'staying_commits' END
        WHEN text GLOB '[[]tandem] The user asks for a review of*' THEN 'review'
        WHEN text GLOB '[[]tandem]*before it had finished the user''s last request above.*'
        THEN 'continuation'
    END
    FROM bodies WHERE bodies.seq = events.seq
)
WHERE kind IN ('prompt', 'note');
