"""The Postgres journal's format, and its upgrades. Everything is in the schema `podium`."""

MIGRATIONS: list[str] = [
    """
    CREATE TABLE podium.meta (version integer NOT NULL, identity uuid NOT NULL DEFAULT gen_random_uuid());
    INSERT INTO podium.meta VALUES (0);

    -- `project` is null for a run that one process drives. `due` is when its workflow must next be woken.
    CREATE TABLE podium.runs (
        id text COLLATE "C" PRIMARY KEY, workspace text NOT NULL, title text NOT NULL, status text NOT NULL,
        model text, started float8 NOT NULL, updated float8 NOT NULL, events bigint NOT NULL,
        model_calls bigint NOT NULL, tokens bigint NOT NULL, cost float8, caller text,
        imported boolean NOT NULL, project text, epoch bigint NOT NULL DEFAULT 0, due timestamptz);
    CREATE INDEX runs_by_scope ON podium.runs (coalesce(project, workspace), started);
    CREATE INDEX runs_due ON podium.runs (project, due) WHERE due IS NOT NULL;

    -- Text, not jsonb, which refuses an escaped NUL and reorders keys.
    CREATE TABLE podium.events (
        run text COLLATE "C" REFERENCES podium.runs ON DELETE CASCADE, seq bigint, body text NOT NULL,
        PRIMARY KEY (run, seq));
    CREATE TABLE podium.blobs (
        run text COLLATE "C" REFERENCES podium.runs ON DELETE CASCADE, key text, data bytea NOT NULL,
        PRIMARY KEY (run, key));
    CREATE INDEX blobs_by_key ON podium.blobs (key);
    CREATE TABLE podium.commands (
        id text PRIMARY KEY, run text COLLATE "C" NOT NULL REFERENCES podium.runs ON DELETE CASCADE,
        body text NOT NULL, outcome text, position bigserial);
    CREATE TABLE podium.waypoints (
        run text COLLATE "C" REFERENCES podium.runs ON DELETE CASCADE, seq bigint, data bytea NOT NULL,
        PRIMARY KEY (run, seq));
    CREATE TABLE podium.landmarks (
        run text COLLATE "C" REFERENCES podium.runs ON DELETE CASCADE, kind text, seq bigint,
        PRIMARY KEY (run, kind, seq));

    CREATE UNLOGGED TABLE podium.previews (
        run text COLLATE "C", task text, body text NOT NULL, PRIMARY KEY (run, task));
    CREATE TABLE podium.workers (
        project text, name text, card text NOT NULL, expires timestamptz NOT NULL,
        PRIMARY KEY (project, name));

    -- A null body marks what was forgotten, so that every copy learns of it.
    CREATE TABLE podium.memories (
        project text, kind text, key text, body text, version bigserial, PRIMARY KEY (project, kind, key));
    CREATE INDEX memories_by_version ON podium.memories (project, version);
    """,
    """
    CREATE TABLE podium.outbox (
        run text COLLATE "C" REFERENCES podium.runs ON DELETE CASCADE, seq bigint, body text NOT NULL,
        due float8 NOT NULL, attempts integer NOT NULL DEFAULT 0, sent text NOT NULL DEFAULT '',
        PRIMARY KEY (run, seq));
    ALTER TABLE podium.runs ADD COLUMN tally text NOT NULL DEFAULT '';
    CREATE INDEX runs_by_status ON podium.runs (status);
    """,
]
"""The script that takes a database from each version to the next. Released entries never change."""

VERSION = len(MIGRATIONS)
