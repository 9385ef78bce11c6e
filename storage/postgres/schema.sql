-- Format 1. "store." stands for the schema. Keys and records are bytea and times are microseconds since 1970,
-- so nothing depends on the database's encoding, collation or time zone.

CREATE TABLE store.keelson_format (format integer NOT NULL);
INSERT INTO store.keelson_format VALUES (1);

-- The one row that every writer locks first, so that commit order is revision order.
CREATE TABLE store.head (
    one      boolean PRIMARY KEY DEFAULT true CHECK (one),
    revision bigint NOT NULL,
    token    bigint NOT NULL, -- of the latest commit
    recorded bigint NOT NULL,
    base     bigint NOT NULL, -- no scope's past can be read below this
    horizon  bigint NOT NULL  -- the highest of any scope, and at least base
);
INSERT INTO store.head VALUES (true, 0, 0, -62135596800000000, 0, 0);

-- Rows are inserted and deleted, never updated. Those of up to a page are stored as they are.
CREATE TABLE store.changes (
    revision bigint PRIMARY KEY,
    txn_end  bigint NOT NULL, -- the last revision of its transaction
    parent   bigint NOT NULL, -- the token of the commit before its own
    recorded bigint NOT NULL,
    previous bigint NOT NULL, -- the revision that it replaced, or 0
    size     integer NOT NULL,
    past     integer NOT NULL, -- the bytes that it added to the past of its scope
    deleted  boolean NOT NULL,
    scope    bytea NOT NULL,
    key      bytea NOT NULL, -- a SHA-256, because a name can be too long for an index
    record   bytea NOT NULL
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX changes_of_scope ON store.changes (scope, revision);
CREATE INDEX changes_with_past ON store.changes (scope, revision) WHERE past > 0;

CREATE TABLE store.live (
    revision bigint NOT NULL,
    key      bytea PRIMARY KEY
) WITH (fillfactor = 80);

CREATE TABLE store.scopes (
    horizon bigint NOT NULL,
    past    bigint NOT NULL,
    scope   bytea PRIMARY KEY
) WITH (fillfactor = 50);

-- Whether the log's history passes through a position, or is compacted past it.
-- Plans are kept for a session, so one made while a table was small must not scan it.
CREATE FUNCTION store.continues(h store.head, seen bigint, seen_token bigint) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    IF seen < h.horizon THEN
        RETURN true;
    ELSIF seen >= h.revision THEN
        RETURN seen = h.revision AND seen_token = h.token;
    END IF;
    RETURN EXISTS (SELECT FROM store.changes WHERE revision = seen + 1 AND parent = seen_token);
END $$;

CREATE FUNCTION store.checked_head(seen bigint, seen_token bigint) RETURNS store.head
LANGUAGE plpgsql STABLE AS $$
DECLARE
    h store.head;
BEGIN
    IF pg_is_in_recovery() THEN
        RAISE 'the server is a standby, and may be behind; name the primary';
    END IF;
    SELECT * INTO STRICT h FROM store.head WHERE one;
    IF NOT store.continues(h, seen, seen_token) THEN
        RAISE 'rolled back' USING ERRCODE = 'KE001';
    END IF;
    RETURN h;
END $$;

-- Each procedure that calls this one ends with its own COMMIT. So the server never waits for a client while
-- the head is locked, and a client that freezes or vanishes holds up nobody.
CREATE PROCEDURE store.lock_head()
LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    SET LOCAL enable_seqscan = off;
    SET LOCAL lock_timeout = '10s';
    PERFORM FROM store.head WHERE one FOR UPDATE;
END $$;

-- Transaction t has the conditions up to condition_ends[t] and the changes up to change_ends[t].
-- It returns the head from before, from which the caller can tell each change's revision and time.
CREATE PROCEDURE store.append(
    seen bigint, seen_token bigint, new_token bigint, channel text,
    condition_ends integer[], condition_keys bytea[], condition_revisions bigint[],
    change_ends integer[], scopes bytea[], keys bytea[], replaces bigint[], times bigint[], sizes integer[],
    deletions boolean[], records bytea[],
    INOUT old_revision bigint, INOUT old_recorded bigint, INOUT written boolean[])
LANGUAGE plpgsql AS $$
DECLARE
    h store.head;
    holds boolean;
    first_change integer;
    last_revision bigint;
    past_bytes integer;
BEGIN
    CALL store.lock_head();
    SELECT * INTO h FROM store.checked_head(seen, seen_token);
    old_revision := h.revision;
    old_recorded := h.recorded;
    FOR t IN 1 .. cardinality(change_ends) LOOP
        SELECT NOT EXISTS (
            SELECT FROM generate_series(coalesce(condition_ends[t - 1], 0) + 1, condition_ends[t]) i
            WHERE condition_revisions[i] <> coalesce((SELECT revision FROM store.live WHERE key = condition_keys[i]), 0)
        ) INTO holds;
        written[t] := holds;
        CONTINUE WHEN NOT holds;

        first_change := coalesce(change_ends[t - 1], 0) + 1;
        last_revision := h.revision + change_ends[t] - first_change + 1;
        FOR i IN first_change .. change_ends[t] LOOP
            h.revision := h.revision + 1;
            h.recorded := greatest(h.recorded, times[i]);
            past_bytes := 0;
            IF replaces[i] = 0 THEN
                INSERT INTO store.live VALUES (h.revision, keys[i]);
            ELSE
                SELECT size INTO STRICT past_bytes FROM store.changes WHERE revision = replaces[i];
                IF deletions[i] THEN
                    past_bytes := past_bytes + sizes[i];
                    DELETE FROM store.live WHERE key = keys[i];
                ELSE
                    UPDATE store.live SET revision = h.revision WHERE key = keys[i];
                END IF;
            END IF;
            INSERT INTO store.changes VALUES (h.revision, last_revision, h.token, h.recorded, replaces[i],
                sizes[i], past_bytes, deletions[i], scopes[i], keys[i], records[i]);
        END LOOP;
    END LOOP;

    IF h.revision > old_revision THEN
        INSERT INTO store.scopes AS s
            SELECT 0, sum(past), scope FROM store.changes WHERE revision > old_revision AND revision <= h.revision GROUP BY scope
            ON CONFLICT (scope) DO UPDATE SET past = s.past + excluded.past WHERE excluded.past > 0;
        UPDATE store.head SET revision = h.revision, token = new_token, recorded = h.recorded WHERE one;
        PERFORM pg_notify(channel, h.revision || ' ' || new_token);
    END IF;
    COMMIT;
END $$;

-- Drops the past that the oldest changes of a scope made, for at most step of them.
CREATE PROCEDURE store.compact(target bytea, since bigint, keep bigint, step integer, INOUT dropped integer, INOUT new_horizon bigint)
LANGUAGE plpgsql AS $$
DECLARE
    s store.scopes;
    c record;
    doomed bigint[] := '{}';
BEGIN
    CALL store.lock_head();
    SELECT * INTO STRICT s FROM store.scopes WHERE scope = target;
    dropped := 0;
    FOR c IN SELECT revision, recorded, previous, past, deleted FROM store.changes
             WHERE scope = target AND revision > s.horizon AND past > 0 ORDER BY revision LIMIT step LOOP
        EXIT WHEN s.past <= keep AND c.recorded >= since;
        doomed := doomed || c.previous;
        IF c.deleted THEN
            doomed := doomed || c.revision;
        END IF;
        s.past := s.past - c.past;
        s.horizon := c.revision;
        dropped := dropped + 1;
    END LOOP;
    IF dropped > 0 THEN
        DELETE FROM store.changes WHERE revision = ANY (doomed);
        UPDATE store.scopes SET horizon = s.horizon, past = s.past WHERE scope = target;
        UPDATE store.head SET horizon = s.horizon WHERE one AND horizon < s.horizon;
    END IF;
    new_horizon := s.horizon;
    COMMIT;
END $$;

-- Raises the base: without a position, of a log that holds nothing; with one, of a log rolled back from it.
CREATE PROCEDURE store.rebase(wanted bigint, seen bigint, seen_token bigint, INOUT allowed boolean)
LANGUAGE plpgsql AS $$
DECLARE
    h store.head;
BEGIN
    CALL store.lock_head();
    SELECT * INTO STRICT h FROM store.head WHERE one;
    IF seen IS NULL THEN
        allowed := NOT EXISTS (SELECT FROM store.changes);
        wanted := greatest(wanted, h.revision);
        h.recorded := -62135596800000000;
    ELSE
        allowed := NOT store.continues(h, seen, seen_token);
        wanted := greatest(wanted, h.revision + 1);
    END IF;
    IF allowed THEN
        UPDATE store.head SET revision = wanted, base = wanted, horizon = wanted, recorded = h.recorded WHERE one;
    END IF;
    COMMIT;
END $$;
