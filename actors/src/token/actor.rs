//! The TokenActor: keeps this replica's tokens in step with the database, and stores when each was last used.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use actix::{Actor, ActorFutureExt, Context, Handler, Message, ResponseActFuture, WrapFuture};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use uuid::Uuid;

use super::{Entry, Known, MAY_BE_NEW_FOR, Tokens, sql};
use crate::{
    runtime::{POLL, Periodic, Ticker, takes_ticks},
    store::{Db, Stored, Wakeup},
};

/// However many requests ask for a pass.
const BETWEEN_PASSES: Duration = Duration::from_millis(50);
const SWEEP_EVERY: Duration = Duration::from_mins(1);

pub(crate) struct TokenActor {
    db: Db,
    known: watch::Sender<Known>,
    /// How far the feed has been read. None until all tokens have been.
    cursor: Option<sql::Cursor>,
    used: HashSet<Uuid>,
    next_pass: Instant,
    next_sweep: Instant,
    ticker: Ticker,
}

impl TokenActor {
    pub fn new(tokens: &Tokens) -> Self {
        let (db, known, now) = (tokens.db.clone(), tokens.known.clone(), Instant::now());
        Self { db, known, cursor: None, used: HashSet::new(), next_pass: now, next_sweep: now, ticker: Ticker::New }
    }

    fn apply(&mut self, asked: Instant, update: Option<Update>) {
        let sweeps = self.next_sweep <= asked;
        if sweeps {
            self.next_sweep = asked + SWEEP_EVERY;
        }
        self.known.send_modify(|known| {
            known.tried = Some(asked);
            let Some(Update { all, changed, cursor }) = update else { return };
            if let Some(all) = all {
                known.tokens = all;
            }
            for (id, token) in changed {
                match token {
                    Some(token) => drop(known.tokens.entry(id).or_insert(token.into())),
                    None => drop((known.tokens.remove(&id), known.ended.insert(id, asked))),
                }
            }
            if sweeps {
                let long_ago = self.db.clock().now() - MAY_BE_NEW_FOR * 2;
                known.tokens.retain(|_, entry| entry.caller.expires_at.is_none_or(|end| end > long_ago));
                known.ended.retain(|_, at| at.elapsed() < MAY_BE_NEW_FOR * 2);
            }
            (known.confirmed, self.cursor) = (Some(asked), Some(cursor));
        });
    }
}

struct Update {
    /// In place of what was known.
    all: Option<HashMap<Uuid, Entry>>,
    changed: Vec<(Uuid, Option<sql::StoredToken>)>,
    cursor: sql::Cursor,
}

/// Reads all tokens at first, and again whenever the feed cannot tell what has changed, as after a restore.
async fn read(db: &Db, mut after: Option<sql::Cursor>) -> Stored<Update> {
    let (mut all, mut changed) = (None, Vec::new());
    loop {
        let sql::Changes { cursor, has_more, tokens } = sql::token_changes(db, after).await?;
        after = Some(cursor);
        let Some(tokens) = tokens else {
            (all, changed) = (Some(read_all(db).await?), Vec::new());
            continue;
        };
        changed.extend(tokens);
        if !has_more {
            return Ok(Update { all, changed, cursor });
        }
    }
}

async fn read_all(db: &Db) -> Stored<HashMap<Uuid, Entry>> {
    let (mut all, mut after) = (HashMap::new(), Some(Uuid::nil()));
    while let Some(last) = after {
        let page = sql::load_tokens(db, last).await?;
        after = page.last().map(|stored| stored.token.id);
        all.extend(page.into_iter().map(|stored| (stored.token.id, stored.into())));
    }
    Ok(all)
}

impl Actor for TokenActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.start_passes(ctx);
    }
}

takes_ticks!(TokenActor);

impl Handler<Wakeup> for TokenActor {
    type Result = ();

    fn handle(&mut self, _: Wakeup, ctx: &mut Context<Self>) {
        self.tick(ctx);
    }
}

#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Used(pub Uuid);

impl Handler<Used> for TokenActor {
    type Result = ();

    fn handle(&mut self, Used(id): Used, _: &mut Context<Self>) {
        self.used.insert(id);
    }
}

impl Periodic for TokenActor {
    fn ticker(&mut self) -> &mut Ticker {
        &mut self.ticker
    }

    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        let (db, cursor, begins) = (self.db.clone(), self.cursor, self.next_pass.max(Instant::now()));
        self.next_pass = begins + BETWEEN_PASSES;
        let pass = async move {
            sleep_until(begins).await;
            (Instant::now(), read(&db, cursor).await.ok())
        };
        Box::pin(pass.into_actor(self).map(|(asked, update), this, _| {
            // In a task of its own, since a slow write must not delay the next confirmation.
            if update.is_some() && !this.used.is_empty() {
                let (db, used) = (this.db.clone(), Vec::from_iter(this.used.drain()));
                tokio::spawn(async move { sql::note_token_uses(&db, &used).await });
            }
            this.apply(asked, update);
            POLL.saturating_sub(asked.elapsed()).max(BETWEEN_PASSES)
        }))
    }
}
