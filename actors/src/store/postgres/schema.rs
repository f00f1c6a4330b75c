//! Brings a namespace up to date: the tables by migration, and this build's functions.
//!
//! Every statement is a function, so PostgreSQL keeps its plan even behind a transaction pooler.
//! In the sources their names end in `_vX`, which becomes a digest of them all: in a rolling
//! upgrade each replica runs exactly the SQL that it was built with.

use std::fmt::Write;

use sha2::{Digest, Sha256};

/// Append only. A migration must leave the previous release's functions working.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/1_leases.sql"),
    include_str!("migrations/2_publishing.sql"),
    include_str!("migrations/3_alerts.sql"),
    include_str!("migrations/4_jobs.sql"),
    include_str!("migrations/5_edges.sql"),
    include_str!("migrations/6_events.sql"),
    include_str!("migrations/7_callers.sql"),
    include_str!("migrations/8_tenants.sql"),
    include_str!("migrations/9_incidents.sql"),
];

/// Takes the locks for all pending migrations at once, and never waits long with some of them held. A migration that
/// took one later would wait for a running replica's statement, which waits for it. It lists each table that one changes.
const LOCK_TABLES: &str = "LOOP
    BEGIN
        SET LOCAL lock_timeout = '100ms';
        LOCK apps, leases, deployments, incidents, alerts, outbox, deliveries, replicas;
        EXIT;
    EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
        PERFORM pg_sleep(0.1);
    END;
END LOOP;
SET LOCAL lock_timeout = DEFAULT;";

/// Plans are cached, and one that was made while a table was empty must still use its index.
const FUNCTION_SETTINGS: &str = "SET search_path FROM CURRENT SET jit = off \
    SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off \
    SET enable_hashjoin = off SET enable_mergejoin = off SET default_toast_compression = %s";

/// Names the `.sql` files that stand beside the calling module.
macro_rules! functions {
    ($($name:literal),* $(,)?) => { &[$(include_str!(concat!($name, ".sql"))),*] };
}
pub(crate) use functions;

pub(super) struct Schema {
    pub namespace: String,
    /// What `_vX` stands for.
    pub suffix: String,
    functions: String,
}

impl Schema {
    pub fn new(namespace: &str, functions: &[&[&str]]) -> Self {
        let functions = functions.concat().concat();
        let digest = Sha256::new().chain_update(&functions).chain_update(FUNCTION_SETTINGS).finalize();
        let suffix = format!("_{}", hex::encode(&digest[..4]));
        // A restore onto a server without lz4 leaves only some of them.
        let functions = functions.replace("_vX", &suffix).replace("CREATE FUNCTION", "CREATE OR REPLACE FUNCTION");
        Self { namespace: namespace.to_owned(), functions, suffix }
    }

    /// One transaction under an advisory lock, so that any number of replicas can run it at once.
    ///
    /// A replica that has used the tables before finds them missing or empty only in the middle of a restore, which new
    /// ones would break. So with `must_exist` it waits for them.
    pub fn script(&self, must_exist: bool) -> String {
        let Self { namespace, suffix, functions } = self;
        let guard = "IF NOT EXISTS (SELECT FROM migrations) THEN RAISE undefined_table USING MESSAGE = 'the tables are empty; restore them, or restart Soloist'; END IF;";
        let guard = if must_exist { guard } else { "" };
        let latest = MIGRATIONS.len();
        let mut steps = format!("IF (SELECT max(version) FROM migrations) < {latest} THEN {LOCK_TABLES} END IF;");
        for (version, migration) in (1..).zip(MIGRATIONS) {
            let _ = write!(
                steps,
                "IF NOT EXISTS (SELECT FROM migrations WHERE version = {version}) THEN
                    EXECUTE $step${migration}$step$;
                    INSERT INTO migrations VALUES ({version});
                END IF;"
            );
        }
        format!(
            r#"SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
            SET LOCAL search_path = "{namespace}";
            SELECT pg_advisory_xact_lock(hashtextextended('soloist {namespace}', 0));
            DO $setup$
            DECLARE
                v_function regprocedure;
                compression text;
            BEGIN
                {guard}
                IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{namespace}') THEN
                    CREATE SCHEMA "{namespace}";
                END IF;
                CREATE TABLE IF NOT EXISTS migrations (version int PRIMARY KEY, applied_at timestamptz DEFAULT now());
                {steps}
                IF NOT EXISTS (SELECT FROM pg_proc WHERE proname = 'send_wakeups{suffix}'
                               AND pronamespace = '"{namespace}"'::regnamespace) THEN
                    EXECUTE $functions${functions}$functions$;
                    -- The default, pglz, takes most of the time that a long text costs.
                    SELECT CASE WHEN 'lz4' = ANY (enumvals) THEN 'lz4' ELSE 'pglz' END INTO compression
                    FROM pg_settings WHERE name = 'default_toast_compression';
                    FOR v_function IN SELECT oid FROM pg_proc WHERE right(proname, 9) = '{suffix}'
                        AND pronamespace = '"{namespace}"'::regnamespace AND provolatile <> 'i'
                    LOOP
                        EXECUTE format('ALTER FUNCTION %s {FUNCTION_SETTINGS}', v_function, compression);
                    END LOOP;
                END IF;
            END $setup$"#
        )
    }
}
