-- Format 1. `$schema` stands for the schema's name. A later format adds a file and leaves this one.

CREATE TABLE $schema.format (version integer NOT NULL);
INSERT INTO $schema.format VALUES (0);

CREATE TABLE $schema.leases (node bigint PRIMARY KEY, until timestamptz NOT NULL);

-- Each node's latest commit. Apart from its lease, so that a renewal never waits for a commit.
CREATE TABLE $schema.commits (
    node bigint PRIMARY KEY REFERENCES $schema.leases ON DELETE CASCADE,
    number bigint NOT NULL,
    outcomes smallint[] NOT NULL
) WITH (fillfactor = 10);

CREATE TABLE $schema.sessions (
    id uuid PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    epoch bigint NOT NULL,
    revision bigint NOT NULL,
    turn bigint NOT NULL,
    live boolean NOT NULL,
    node bigint,
    tags bigint[] NOT NULL,
    body bytea NOT NULL
) WITH (fillfactor = 70);
CREATE INDEX ON $schema.sessions (node) WHERE live;

CREATE TABLE $schema.listings (tag bigint, session uuid, PRIMARY KEY (tag, session));

CREATE TABLE $schema.keyed (session uuid, key bytea, value bytea NOT NULL, PRIMARY KEY (session, key));

-- The entries from `start` to `finish` of a turn's log. A sealed turn's rows are packed into one.
CREATE TABLE $schema.blocks (
    session uuid,
    turn bigint,
    finish bigint,
    start bigint NOT NULL,
    packed boolean NOT NULL DEFAULT false,
    bytes bytea NOT NULL,
    PRIMARY KEY (session, turn, finish)
);
ALTER TABLE $schema.blocks ALTER bytes SET STORAGE EXTERNAL;

CREATE TABLE $schema.vouchers (slot integer PRIMARY KEY) WITH (fillfactor = 10);

-- Makes this transaction wait for the disk and for any synchronous standby, whatever the defaults
-- are, and lets the warning of a cancelled wait reach the client.
CREATE FUNCTION $schema.insist() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('synchronous_commit') <> 'remote_apply' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    PERFORM set_config('client_min_messages', 'warning', true);
END $$;

-- After a restart or a cancelled wait, a commit is visible before the standby has it. A read that
-- calls this becomes a write, so it returns only once the standby has all that it saw.
CREATE FUNCTION $schema.vouch() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('synchronous_standby_names') <> '' THEN
        PERFORM $schema.insist();
        INSERT INTO $schema.vouchers VALUES (pg_backend_pid() % 1024)
        ON CONFLICT (slot) DO UPDATE SET slot = excluded.slot;
    END IF;
    RETURN true;
END $$;

-- A whole commit in one call, so that a node which freezes holds no lock. Each array up to `bodies`
-- has an element for each write. Changes: 0 keep, 1 create, 2 replace, 3 delete. Outcomes: 0 applied,
-- 1 fenced, 2 conflict. The verdicts are those of `Write::judge`.
--
-- The plans are made once, perhaps while the tables are empty, so they are held to the indexes.
CREATE FUNCTION $schema.commit(
    sender bigint, commit_number bigint,
    ids uuid[], epochs bigint[], changes smallint[], ats bigint[], entries bigint[], blocks bytea[],
    names text[], new_epochs bigint[], revisions bigint[], turns bigint[], lives boolean[],
    nodes bigint[], tag_lists text[], bodies bytea[],
    row_writes bigint[], row_keys bytea[], row_values bytea[]
) RETURNS smallint[] LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
SET enable_hashjoin = off SET enable_mergejoin = off SET work_mem = '64MB' AS $$
#variable_conflict use_variable
DECLARE
    latest $schema.commits;
    verdicts smallint[];
BEGIN
    PERFORM $schema.insist();
    -- This waits for an earlier try that is still running. As it writes, a repeated answer is
    -- given only once the standby has the first.
    UPDATE $schema.commits c SET number = c.number WHERE c.node = sender RETURNING * INTO latest;
    IF NOT FOUND THEN
        RETURN array_fill(1::smallint, ARRAY[cardinality(ids)]);
    ELSIF latest.number = commit_number THEN
        RETURN latest.outcomes;
    ELSIF latest.number > commit_number THEN
        RETURN array_fill(2::smallint, ARRAY[cardinality(ids)]);
    END IF;

    -- In one order on all nodes. The next statement then sees all that the last holders wrote.
    PERFORM FROM $schema.sessions s WHERE s.id = ANY (ids) ORDER BY s.id FOR UPDATE;

    WITH judged AS MATERIALIZED (
        SELECT w.*, s.tags AS old_tags, log.turn AS log_turn, log.start, CASE
            WHEN w.change <> 1 AND s.epoch IS DISTINCT FROM w.epoch THEN 1
            WHEN w.change = 2 AND (w.revision <> s.revision + 1 OR w.turn < s.turn) THEN 2
            WHEN w.change = 3 AND w.revision <> s.revision THEN 2
            WHEN w.change = 3 OR w.entries IS NULL THEN 0
            WHEN w.at <> log.start OR NOT s.live AND log.turn = s.turn THEN 2
            ELSE 0
        END AS verdict
        FROM unnest(
            ids, epochs, changes, ats, entries, blocks,
            names, new_epochs, revisions, turns, lives, nodes, tag_lists, bodies
        ) WITH ORDINALITY AS w (
            id, epoch, change, at, entries, block,
            name, new_epoch, revision, turn, live, node, tags, body, n
        )
        LEFT JOIN $schema.sessions s ON s.id = w.id
        CROSS JOIN LATERAL (
            SELECT coalesce(w.turn, s.turn) AS turn, coalesce(max(b.finish), 0) AS start
            FROM $schema.blocks b WHERE b.session = w.id AND b.turn = coalesce(w.turn, s.turn)
        ) log
    ), created AS (
        INSERT INTO $schema.sessions
        SELECT j.id, j.name, j.new_epoch, j.revision, j.turn, j.live, j.node, j.tags::bigint[], j.body
        FROM judged j WHERE j.change = 1 AND j.verdict = 0 ORDER BY j.name
        ON CONFLICT DO NOTHING RETURNING id
    ), final AS MATERIALIZED (
        SELECT j.*, CASE WHEN j.change = 1 AND j.id NOT IN (SELECT c.id FROM created c) THEN 2
                         ELSE j.verdict END AS outcome
        FROM judged j
    ), applied AS NOT MATERIALIZED (
        SELECT * FROM final f WHERE f.outcome = 0
    ), replaced AS (
        UPDATE $schema.sessions s SET epoch = a.new_epoch, revision = a.revision, turn = a.turn,
            live = a.live, node = a.node, tags = a.tags::bigint[], body = a.body
        FROM applied a WHERE a.change = 2 AND s.id = a.id
    ), appended AS (
        INSERT INTO $schema.blocks (session, turn, finish, start, bytes)
        SELECT a.id, a.log_turn, a.start + a.entries, a.start, a.block
        FROM applied a WHERE a.entries > 0 AND a.change <> 3
    ), listed AS (
        INSERT INTO $schema.listings
        SELECT t.tag, a.id FROM applied a, unnest(a.tags::bigint[]) t (tag)
        WHERE a.change IN (1, 2) AND t.tag <> ALL (coalesce(a.old_tags, '{}')) ON CONFLICT DO NOTHING
    ), unlisted AS (
        DELETE FROM $schema.listings l USING applied a, unnest(a.old_tags) t (tag)
        WHERE a.change > 1 AND t.tag <> ALL (coalesce(a.tags::bigint[], '{}'))
            AND l.tag = t.tag AND l.session = a.id
    ), kept AS (
        INSERT INTO $schema.keyed
        SELECT ids[r.n], r.key, r.value FROM unnest(row_writes, row_keys, row_values) r (n, key, value)
        WHERE r.n NOT IN (SELECT f.n FROM final f WHERE f.outcome <> 0 OR f.change = 3)
        ON CONFLICT (session, key) DO UPDATE SET value = excluded.value
    ), deleted AS (
        DELETE FROM $schema.sessions s USING applied a WHERE a.change = 3 AND s.id = a.id
    ), deleted_blocks AS (
        DELETE FROM $schema.blocks b USING applied a WHERE a.change = 3 AND b.session = a.id
    ), deleted_rows AS (
        DELETE FROM $schema.keyed k USING applied a WHERE a.change = 3 AND k.session = a.id
    )
    SELECT coalesce(array_agg(f.outcome::smallint ORDER BY f.n), '{}') INTO verdicts FROM final f;

    UPDATE $schema.commits c SET number = commit_number, outcomes = verdicts WHERE c.node = sender;
    RETURN verdicts;
END $$;

-- Puts one row in the place of all the rows of a sealed turn. Losing this in a crash loses nothing.
CREATE FUNCTION $schema.pack(of_session uuid, of_turn bigint, last bigint, whole bytea)
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    PERFORM FROM $schema.sessions s WHERE s.id = of_session FOR SHARE;
    UPDATE $schema.blocks b SET start = 0, packed = true, bytes = whole
    WHERE b.session = of_session AND b.turn = of_turn AND b.finish = last;
    IF FOUND THEN
        DELETE FROM $schema.blocks b WHERE b.session = of_session AND b.turn = of_turn AND b.finish < last;
    END IF;
END $$;
