CREATE TABLE features (key TEXT NOT NULL UNIQUE, data BLOB NOT NULL);
CREATE TABLE together (
        space TEXT, one TEXT, other TEXT, times INTEGER NOT NULL, PRIMARY KEY (space, one, other)
    ) WITHOUT ROWID;
INSERT INTO together VALUES ('w0', 'sky__forecast', 'ops__zq', 3), ('w0', 'ops__zq', 'sky__forecast', 3);
PRAGMA user_version = 1;
