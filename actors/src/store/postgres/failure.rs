//! What an error from PostgreSQL, or from a pooler before it, means for the call and for the connection.

use tokio_postgres::{
    Error,
    error::{Severity, SqlState},
};

use crate::value::causes;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Failure {
    /// A lock was not free in time.
    Locked,
    /// A rival's write won.
    Conflict,
    /// The statement itself is at fault, so a retry will not mend it.
    Refused,
    /// A grant, the schema, a table or its key is missing, as in the middle of a restore. The same call can work later.
    Missing,
    /// This version's functions were dropped.
    NoFunction,
    /// Writes that need disk space fail, while others may go on.
    NoSpace,
    /// The server takes no writes, as after it was demoted.
    ReadOnly,
    /// Rolled back for want of memory or the like.
    Exhausted,
    /// The outcome is unknown, and the connection is of no more use.
    Broken,
}

pub(super) fn classify(error: &Error) -> Failure {
    let Some(error) = error.as_db_error() else { return Failure::Broken };
    // Poolers report an outage as FATAL, under any code.
    let is_fatal = matches!(error.parsed_severity(), Some(Severity::Fatal | Severity::Panic))
        || matches!(error.severity(), "FATAL" | "PANIC");
    match error.code().code() {
        _ if is_fatal => Failure::Broken,
        "55P03" => Failure::Locked,
        "23505" | "40001" | "40P01" => Failure::Conflict,
        "42883" => Failure::NoFunction,
        // A function that declares a row of a missing table gets 42704, for the table's type.
        "42501" | "3F000" | "42P01" | "42704" | "42P10" => Failure::Missing,
        "53100" | "58030" => Failure::NoSpace,
        "XX001" | "XX002" => Failure::Refused,
        code => match code.get(..2).unwrap_or_default() {
            "25" => Failure::ReadOnly,
            "53" => Failure::Exhausted,
            // A refusal drops log lines, so only the classes that blame the statement count as one.
            "0A" | "21" | "22" | "23" | "2F" | "42" | "54" | "P0" => Failure::Refused,
            _ => Failure::Broken,
        },
    }
}

/// The server's detail is left out, since it can quote a row, and so a caller's data.
pub(super) fn cause(error: &Error) -> String {
    error.as_db_error().map_or_else(|| causes(error), |error| error.message().to_owned())
}

/// A wrong or missing password, a wrong database name, or a certificate that does not check out.
pub(super) fn refuses_login(error: &Error) -> bool {
    let cause = causes(error);
    matches!(error.code().and_then(|code| code.code().get(..2)), Some("28" | "3D"))
        || cause.contains("certificate")
        || cause.contains("password missing")
}

/// The transaction has begun at another isolation level than the one asked for.
pub(super) fn is_at_other_isolation(error: &Error) -> bool {
    error.code() == Some(&SqlState::ACTIVE_SQL_TRANSACTION)
}

pub(super) fn is_at_max_connections(error: &Error) -> bool {
    error.code() == Some(&SqlState::TOO_MANY_CONNECTIONS)
}
