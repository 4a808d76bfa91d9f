CREATE TABLE approval.version (version integer NOT NULL);
INSERT INTO approval.version VALUES (0);

-- `batch` is a random number for each transaction, by which a writer that lost its connection knows its own records.
CREATE TABLE approval.records (seq bigint PRIMARY KEY, batch bigint NOT NULL, line text NOT NULL);
CREATE TABLE approval.payloads (hash bytea PRIMARY KEY, bytes bytea NOT NULL);

CREATE FUNCTION approval.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'approval.records is append-only: % is refused', TG_OP USING ERRCODE = 'insufficient_privilege';
END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON approval.records
    FOR EACH STATEMENT EXECUTE FUNCTION approval.refuse_change();
ALTER TABLE approval.records ENABLE ALWAYS TRIGGER append_only;

-- The other tables are derived from the records. Topics and actions are named by a hash, since a log may hold names
-- that are too long for an index or are not valid `text`.
CREATE TABLE approval.topics (topic bytea, seq bigint, PRIMARY KEY (topic, seq));
CREATE TABLE approval.open_actions (action bytea PRIMARY KEY, seq bigint NOT NULL);
-- Each action's latest grant, until a start refunds it.
CREATE TABLE approval.grants (action bytea PRIMARY KEY, at bigint NOT NULL, class text NOT NULL, micros bigint NOT NULL);
-- `at` is in milliseconds. A refund is a negative charge at its grant's time.
CREATE TABLE approval.charges (at bigint NOT NULL, class text NOT NULL, micros bigint NOT NULL, actions bigint NOT NULL);
CREATE INDEX ON approval.charges (at);
-- Charges summed by `at >> 16`, about a minute, so that a day's budget costs the same however busy the day was.
CREATE TABLE approval.charge_sums (
    slot bigint, class text, micros numeric NOT NULL, actions bigint NOT NULL, PRIMARY KEY (slot, class)
);

CREATE FUNCTION approval.append(
    batch_id bigint, first_seq bigint, lines text[],
    topic_names bytea[], topic_seqs bigint[],
    closed bytea[], opened bytea[], opened_seqs bigint[],
    charge_ats bigint[], charge_classes text[], charge_micros bigint[], charge_actions bigint[],
    refunded bytea[], superseded bytea[], granted bytea[], granted_charges bigint[],
    kept_hashes bytea[], kept_bytes bytea[], pruned bytea[]
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF cardinality(kept_hashes) > 0 THEN
        INSERT INTO approval.payloads AS old SELECT unnest(kept_hashes), unnest(kept_bytes)
            ON CONFLICT (hash) DO UPDATE SET bytes = excluded.bytes WHERE old.bytes <> excluded.bytes;
    END IF;
    IF cardinality(pruned) > 0 THEN
        DELETE FROM approval.payloads WHERE hash = ANY (pruned);
    END IF;
    IF cardinality(lines) > 0 THEN
        INSERT INTO approval.records
            SELECT generate_series(first_seq, first_seq + cardinality(lines) - 1), batch_id, unnest(lines);
        NOTIFY approval;
    END IF;
    INSERT INTO approval.topics SELECT unnest(topic_names), unnest(topic_seqs);
    IF cardinality(closed) > 0 THEN
        DELETE FROM approval.open_actions WHERE action = ANY (closed);
    END IF;
    IF cardinality(opened) > 0 THEN
        INSERT INTO approval.open_actions SELECT unnest(opened), unnest(opened_seqs) ON CONFLICT DO NOTHING;
    END IF;
    IF cardinality(charge_ats) > 0 THEN
        WITH refunds AS (
            DELETE FROM approval.grants WHERE action = ANY (refunded) RETURNING at, class, -micros, -1
        ), added AS (
            INSERT INTO approval.charges
                SELECT unnest(charge_ats), unnest(charge_classes), unnest(charge_micros), unnest(charge_actions)
                UNION ALL SELECT * FROM refunds
            RETURNING *
        )
        INSERT INTO approval.charge_sums AS old SELECT at >> 16, class, sum(micros), sum(actions) FROM added GROUP BY 1, 2
            ON CONFLICT (slot, class)
            DO UPDATE SET micros = old.micros + excluded.micros, actions = old.actions + excluded.actions;
    END IF;
    IF cardinality(superseded) > 0 THEN
        DELETE FROM approval.grants WHERE action = ANY (superseded);
        INSERT INTO approval.grants SELECT action, at, class, micros
            FROM unnest(granted, granted_charges) AS latest (action, place)
            JOIN unnest(charge_ats, charge_classes, charge_micros) WITH ORDINALITY AS charge (at, class, micros, place)
            USING (place);
    END IF;
END $$;
