-- How far a conversation has been searched for places under one version of `[projects]`.
CREATE TABLE scope_checks (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    rules INTEGER NOT NULL,
    through INTEGER NOT NULL,
    PRIMARY KEY (conversation, rules)
) STRICT, WITHOUT ROWID;
