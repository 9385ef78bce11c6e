-- Format 2. "store." stands for the schema. Keys and records are bytea and times are microseconds since 1970,
-- so nothing depends on the database's encoding, collation or time zone.

CREATE TABLE store.keelson_format (format integer NOT NULL);
INSERT INTO store.keelson_format VALUES (2);

-- The one row that every writer locks first, so that commit order is revision order.
CREATE TABLE store.head (
    one      boolean PRIMARY KEY DEFAULT true CHECK (one),
    revision bigint NOT NULL,
    token    bigint NOT NULL, -- of the latest commit
    recorded bigint NOT NULL,
    base     bigint NOT NULL, -- no past can be read below this
    horizon  bigint NOT NULL  -- changes has every revision above this, which is at least base
);
INSERT INTO store.head VALUES (true, 0, 0, -62135596800000000, 0, 0);

-- The live versions, and the latest changes. Rows are inserted and deleted, never updated. Those of up to a page are
-- stored as they are.
CREATE TABLE store.changes (
    revision       bigint PRIMARY KEY,
    txn_end        bigint NOT NULL, -- the last revision of its transaction
    parent         bigint NOT NULL, -- the token of the commit before its own
    recorded       bigint NOT NULL,
    previous       bigint NOT NULL, -- this and the next three are the row of live that it replaced, or 0
    previous_born  bigint NOT NULL,
    previous_depth integer NOT NULL,
    previous_size  integer NOT NULL,
    size           integer NOT NULL,
    record         bytea NOT NULL
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_scale_factor = 0.05);

-- An archive.Pointer for each key.
CREATE TABLE store.live (
    revision bigint NOT NULL,
    born     bigint NOT NULL,
    depth    integer NOT NULL,
    size     integer NOT NULL,
    key      bytea PRIMARY KEY
) WITH (fillfactor = 80);

-- The past, as the ordered map of package archive, and the one row that its writers lock.
CREATE TABLE store.archive (
    key   bytea PRIMARY KEY,
    value bytea NOT NULL
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.05, toast.autovacuum_vacuum_scale_factor = 0.05);
CREATE TABLE store.mark (
    one  boolean PRIMARY KEY DEFAULT true CHECK (one),
    mark bytea NOT NULL
);
INSERT INTO store.mark VALUES (true, '');

-- ANALYZE would copy samples of these to where no purge reaches.
ALTER TABLE store.changes ALTER record SET STATISTICS 0;
ALTER TABLE store.archive ALTER value SET STATISTICS 0;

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
-- it holds a lock, and a client that freezes or vanishes holds up nobody.
CREATE PROCEDURE store.begin_write()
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
END $$;

-- Transaction t has the conditions up to condition_ends[t] and the changes up to change_ends[t].
-- It returns the head from before, from which the caller can tell each change's revision and time.
CREATE PROCEDURE store.append(
    seen bigint, seen_token bigint, new_token bigint, channel text,
    condition_ends integer[], condition_keys bytea[], condition_revisions bigint[],
    change_ends integer[], keys bytea[], replaces bigint[], times bigint[], sizes integer[],
    deletions boolean[], records bytea[],
    INOUT old_revision bigint, INOUT old_recorded bigint, INOUT written boolean[])
LANGUAGE plpgsql AS $$
DECLARE
    h store.head;
    holds boolean;
    first_change integer;
    last_revision bigint;
    was store.live;
BEGIN
    CALL store.begin_write();
    PERFORM FROM store.head WHERE one FOR UPDATE;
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
            IF replaces[i] = 0 THEN
                was := ROW(0, 0, 0, 0, NULL);
                INSERT INTO store.live VALUES (h.revision, h.revision, 0, sizes[i], keys[i]);
            ELSIF deletions[i] THEN
                DELETE FROM store.live WHERE key = keys[i] RETURNING * INTO STRICT was;
            ELSE
                SELECT * INTO STRICT was FROM store.live WHERE key = keys[i];
                UPDATE store.live SET revision = h.revision, depth = (depth + 1) % 8, size = sizes[i] WHERE key = keys[i];
            END IF;
            INSERT INTO store.changes VALUES (h.revision, last_revision, h.token, h.recorded,
                was.revision, was.born, was.depth, was.size, sizes[i], records[i]);
        END LOOP;
    END LOOP;

    IF h.revision > old_revision THEN
        UPDATE store.head SET revision = h.revision, token = new_token, recorded = h.recorded WHERE one;
        PERFORM pg_notify(channel, h.revision || ' ' || new_token);
    END IF;
    COMMIT;
END $$;

-- Writes an archive.Edit. It holds up appends only for its last statement, and its commit.
CREATE PROCEDURE store.edit(
    seen bigint, seen_token bigint, mark_before bytea, mark_after bytea, delete_from bytea[], delete_to bytea[],
    put_keys bytea[], put_values bytea[], shed bigint[], new_horizon bigint, INOUT written boolean)
LANGUAGE plpgsql AS $$
BEGIN
    CALL store.begin_write();
    PERFORM store.checked_head(seen, seen_token);
    UPDATE store.mark SET mark = mark_after WHERE one AND mark = mark_before;
    written := FOUND;
    IF written THEN
        FOR i IN 1 .. coalesce(cardinality(delete_from), 0) LOOP
            DELETE FROM store.archive WHERE key >= delete_from[i] AND key < delete_to[i];
        END LOOP;
        INSERT INTO store.archive SELECT k, coalesce(v, '') FROM unnest(put_keys, put_values) p(k, v)
            ON CONFLICT (key) DO UPDATE SET value = excluded.value;
        DELETE FROM store.changes WHERE revision = ANY (shed);
        UPDATE store.head SET horizon = new_horizon WHERE one AND horizon < new_horizon;
    END IF;
    COMMIT;
END $$;

-- The reads of an archive.View are functions, so that each is planned once for a session.
CREATE FUNCTION store.spans(span_from bytea[], span_to bytea[], limits integer[])
RETURNS TABLE (span integer, found_key bytea, found_value bytea)
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    FOR i IN 1 .. cardinality(span_from) LOOP
        RETURN QUERY SELECT i, key, value FROM store.archive WHERE key >= span_from[i] AND key < span_to[i]
            ORDER BY key LIMIT nullif(limits[i], 0);
    END LOOP;
END $$;

-- The rows of the first revisions, up to the one that reaches a size.
CREATE FUNCTION store.rows_of(revisions bigint[], room bigint) RETURNS SETOF store.changes
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    c store.changes;
    wanted bigint;
BEGIN
    FOREACH wanted IN ARRAY revisions LOOP
        SELECT * INTO c FROM store.changes WHERE revision = wanted;
        EXIT WHEN NOT FOUND;
        RETURN NEXT c;
        room := room - c.size;
        EXIT WHEN room <= 0;
    END LOOP;
END $$;

CREATE FUNCTION store.live_revisions(keys bytea[]) RETURNS bigint[]
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(SELECT coalesce((SELECT revision FROM store.live WHERE key = k), 0) FROM unnest(keys) WITH ORDINALITY u(k, i) ORDER BY i);
END $$;

-- Writes the tables that hold objects anew, without their dead rows. A plain VACUUM would leave the bytes of those.
CREATE PROCEDURE store.scrub()
LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL lock_timeout = '5s';
    CLUSTER store.archive USING archive_pkey;
    COMMIT;
    SET LOCAL lock_timeout = '2s';
    CLUSTER store.changes USING changes_pkey;
    COMMIT;
END $$;

-- Raises the base: without a position, of a log that holds nothing; with one, of a log rolled back from it.
CREATE PROCEDURE store.rebase(wanted bigint, mark_before bytea, seen bigint, seen_token bigint, INOUT allowed boolean)
LANGUAGE plpgsql AS $$
DECLARE
    h store.head;
BEGIN
    CALL store.begin_write();
    PERFORM FROM store.mark WHERE one FOR UPDATE;
    SELECT * INTO STRICT h FROM store.head WHERE one FOR UPDATE;
    IF seen IS NULL THEN
        allowed := NOT EXISTS (SELECT FROM store.changes) AND EXISTS (SELECT FROM store.mark WHERE one AND mark = mark_before);
        IF allowed THEN
            DELETE FROM store.archive;
            UPDATE store.mark SET mark = '' WHERE one;
        END IF;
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
