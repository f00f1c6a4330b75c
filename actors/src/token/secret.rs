//! A token's secret: a prefix that scanners can look for, the token's id, and 192 random bits.

use jiff::Timestamp;
use sha2::{Digest, Sha256};
use uuid::{NoContext, Uuid};

use crate::value::{Code, Error, Result};

const PREFIX: &str = "soloist_";
const RANDOM_BYTES: usize = 24;

pub(super) type Hash = [u8; 32];

/// The id holds `now`, which tells a replica whether it can have missed the token.
pub(super) fn new_secret(now: Timestamp) -> Result<(Uuid, String)> {
    let id = Uuid::new_v7(uuid::Timestamp::from_unix(NoContext, now.as_second() as u64, 0));
    let mut random = [0; RANDOM_BYTES];
    openssl::rand::rand_bytes(&mut random)
        .map_err(|error| Error::new(Code::Internal, format!("No randomness: {error}")))?;
    Ok((id, format!("{PREFIX}{}{}", id.simple(), hex::encode(random))))
}

pub(super) fn id_in(secret: &str) -> Option<Uuid> {
    let (id, random) = secret.strip_prefix(PREFIX)?.split_at_checked(uuid::fmt::Simple::LENGTH)?;
    id.parse().ok().filter(|_| random.len() == 2 * RANDOM_BYTES)
}

pub(super) fn made_at(id: Uuid) -> Option<Timestamp> {
    Timestamp::from_second(id.get_timestamp()?.to_unix().0 as i64).ok()
}

/// The secret is random, so a fast hash is enough.
pub(super) fn hash(secret: &str) -> Hash {
    Sha256::digest(secret).into()
}
