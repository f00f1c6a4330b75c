//! The SQL functions for tokens.

use jiff::Timestamp;
use serde::Deserialize;
use uuid::Uuid;

use super::{Hash, MAX_WITHIN_LIMITS};
use crate::{
    access::Caller,
    store::{Db, Stored, call, column, functions},
    value::{AppPattern, Like, Name, SlugPattern, Tenant, Token},
};

pub(crate) const FUNCTIONS: &[&str] = functions!["tokens", "changes"];

#[derive(Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub(super) enum Created {
    Token { token: Box<Token> },
    NameTaken,
    TooMany,
    MakerRevoked,
}

pub(super) async fn create_token(db: &Db, id: Uuid, hash: &Hash, new: &Caller, maker: &Caller) -> Stored<Created> {
    call!(db, create_token(
        id, name: new.name, hash: hex::encode(hash), role: new.role.as_str(),
        apps: new.apps.as_ref().map(|apps| column(apps, AppPattern::as_str)),
        slugs: new.slugs.as_ref().map(|slugs| column(slugs, SlugPattern::as_str)),
        tenant: new.tenant.as_ref().map(Tenant::as_str), expires_at: new.expires_at, parent: maker.token, by: maker.name,
        is_limited: maker.apps.is_some() || maker.tenant.is_some(), most: MAX_WITHIN_LIMITS,
    ))
    .one()
}

fn reach(caller: &Caller) -> (Option<Vec<String>>, Option<Vec<&str>>, Option<&str>) {
    let (apps, stems) = Like::columns(caller.apps.as_ref().map(|apps| apps.iter().map(AppPattern::as_str).collect()));
    (apps, stems, caller.tenant.as_ref().map(Tenant::as_str))
}

pub(super) async fn list_tokens(db: &Db, caller: &Caller, after: Option<&Name>, rows: i64) -> Stored<Vec<Token>> {
    let (apps, stems, tenant) = reach(caller);
    call!(db, list_tokens(apps, stems, tenant, after: after.map_or("", Name::as_str), rows)).list()
}

/// None unless there is such a token within the caller's reach.
pub(super) async fn revoke_token(db: &Db, name: &Name, caller: &Caller) -> Stored<Option<Token>> {
    let (apps, _, tenant) = reach(caller);
    call!(db.patient(), revoke_token(name: name.as_str(), apps, tenant, by: caller.name)).first()
}

pub(super) async fn note_token_uses(db: &Db, ids: &[Uuid]) -> Stored<()> {
    call!(db, note_token_uses(ids));
    Ok(())
}

pub(crate) async fn prune_tokens(db: &Db, after: Uuid) -> Stored<Option<Uuid>> {
    Ok(call!(db, prune_tokens(after)).row()?.try_get(0)?)
}

#[derive(Deserialize)]
pub(super) struct StoredToken {
    #[serde(flatten)]
    pub token: Token,
    #[serde(with = "hex::serde")]
    pub hash: Hash,
}

/// The next few thousand, by id.
pub(super) async fn load_tokens(db: &Db, after: Uuid) -> Stored<Vec<StoredToken>> {
    call!(db, load_tokens(after)).list()
}

/// A position in the feed, and its time.
pub(super) type Cursor = (i64, Timestamp);

#[derive(Deserialize)]
pub(super) struct Changes {
    pub cursor: Cursor,
    pub has_more: bool,
    /// Each token that has changed, as it is now. None if the feed cannot tell.
    pub tokens: Option<Vec<(Uuid, Option<StoredToken>)>>,
}

pub(super) async fn token_changes(db: &Db, cursor: Option<Cursor>) -> Stored<Changes> {
    let (cursor, cursor_at) = cursor.unzip();
    call!(db, token_changes(cursor, cursor_at)).one()
}
