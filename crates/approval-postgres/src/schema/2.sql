-- The presence of stores that reach the database through a pooler, and so can hold no session's lock.
CREATE TABLE approval.leases (id bigint PRIMARY KEY, until timestamptz NOT NULL);

-- Whoever could write the log needs no new grant.
DO $$
DECLARE
    writer text;
BEGIN
    FOR writer IN
        SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM pg_class, aclexplode(relacl) WHERE oid = 'approval.records'::regclass AND privilege_type = 'INSERT'
    LOOP
        EXECUTE 'GRANT SELECT, INSERT, UPDATE, DELETE ON approval.leases TO ' || writer;
    END LOOP;
END $$;
