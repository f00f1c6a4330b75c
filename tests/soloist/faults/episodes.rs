//! Clients that take one subject after another through a silence, a resolve or an end, and the rules for what the sink gets.

use std::{
    cell::Cell,
    collections::HashSet,
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use reqwest::Method;

use super::{Kind, checker::Evidence};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Story {
    Resolved,
    Expired,
    /// It goes out, and is resolved under a silence.
    ResolvedUnderSilence,
    /// It is raised and resolved under a silence.
    Hidden,
    /// It is raised under a silence, and still fires at the end of that.
    Released,
}

#[derive(Debug)]
pub struct Episode {
    story: Story,
    name: String,
    /// The replica and the time of each request that raised it.
    raises: Vec<(usize, Instant, Instant)>,
    /// A request went unanswered, and so may have taken effect at any later time.
    has_lost_request: bool,
    /// Before this it was silenced, or had not reached its end.
    quiet_until: Instant,
}

struct Client<'a> {
    urls: &'a [String],
    http: reqwest::Client,
    random: fastrand::Rng,
    episode: Episode,
}

impl Client<'_> {
    /// Repeats it on any replica until one has done it.
    async fn send(&mut self, method: Method, path: &str, body: Value, raises: bool) -> Value {
        loop {
            let (replica, sent) = (self.random.usize(..self.urls.len()), Instant::now());
            let request = self.http.request(method.clone(), self.urls[replica].clone() + path).json(&body);
            let reply = Reply::try_of(request.timeout(Duration::from_secs(6))).await;
            self.episode.has_lost_request |=
                !reply.as_ref().map_or_else(reqwest::Error::is_connect, |reply| reply.status < 300);
            self.episode.raises.extend(
                (raises && !reply.as_ref().is_err_and(reqwest::Error::is_connect))
                    .then(|| (replica, sent, Instant::now())),
            );
            match reply {
                Ok(reply) if reply.status < 300 => return reply.json,
                Ok(reply) => assert_eq!(reply.status, 503, "{path}: {reply:?}"),
                Err(_) => {}
            }
            pause(100).await;
        }
    }

    async fn play(&mut self) {
        let (story, name) = (self.episode.story, self.episode.name.clone());
        let (alert, mut silence) = (json!({ "name": name, "window": "24h" }), None);
        if story == Story::Expired {
            self.episode.quiet_until = Instant::now() + Duration::from_secs(8);
            let alerts =
                json!([{ "labels": { "alertname": name }, "endsAt": Timestamp::now() + SignedDuration::from_secs(8) }]);
            self.send(Method::POST, "/api/v2/alerts", alerts, true).await;
            return;
        }
        let first = if story == Story::ResolvedUnderSilence { ["raise", "silence"] } else { ["silence", "raise"] };
        for step in first.into_iter().filter(|step| story != Story::Resolved || *step == "raise") {
            if step == "raise" {
                self.send(Method::POST, "/v1/alerts", alert.clone(), true).await;
            } else {
                silence = Some(
                    self.send(
                        Method::POST,
                        "/v1/silences",
                        json!({ "name": name, "for": "24h", "reason": "test" }),
                        false,
                    )
                    .await,
                );
            }
            pause(self.random.u64(..200)).await;
        }
        if story != Story::Released {
            self.send(Method::POST, "/v1/alerts/resolve", json!({ "name": name }), false).await;
        }
        if let Some(silence) = silence {
            self.episode.quiet_until = Instant::now();
            self.send(Method::DELETE, &format!("/v1/silences/{}", text(&silence["id"])), Value::Null, false).await;
        }
    }
}

pub async fn run(urls: &[String], seed: u64, done: &Cell<bool>) -> Vec<Episode> {
    let (http, mut random, mut episodes) = (http_client(), fastrand::Rng::with_seed(seed), Vec::new());
    while !done.get() {
        let stories = [Story::Resolved, Story::Expired, Story::ResolvedUnderSilence, Story::Hidden, Story::Released];
        let (story, name) = (stories[episodes.len() % stories.len()], format!("episode-{seed}-{}", episodes.len()));
        let episode = Episode { story, name, raises: Vec::new(), has_lost_request: false, quiet_until: Instant::now() };
        let mut client = Client { urls, http: http.clone(), random: random.fork(), episode };
        client.play().await;
        episodes.push(client.episode);
        pause(random.u64(..400)).await;
    }
    episodes
}

impl Evidence<'_> {
    /// Gives the number of episodes whose exact course was known.
    pub fn episodes(&self, episodes: &[Episode]) -> usize {
        let (calls, mut exact) = (self.sink.calls(), 0);
        for episode in episodes {
            let mut ids = HashSet::new();
            let own = Vec::from_iter(
                calls.iter().filter(|call| call.json["name"] == episode.name && ids.insert(text(&call.json["id"]))),
            );
            let told = Vec::from_iter(own.iter().map(|call| text(&call.json["status"])));
            let (expected, is_early): (&[_], _) = match episode.story {
                Story::Resolved | Story::ResolvedUnderSilence => (&["firing", "resolved"], None),
                Story::Expired => (&["firing", "resolved"], own.iter().find(|call| call.json["status"] == "resolved")),
                Story::Hidden => (&[], own.first()),
                Story::Released => (&["firing"], own.first()),
            };
            let is_early = is_early.is_some_and(|call| call.at < episode.quiet_until);
            // Without PostgreSQL a replica may not know of a silence, and loses what it has not recorded if it dies.
            let kinds = [Kind::PostgresCrash, Kind::PostgresLink, Kind::Freeze];
            let was_without =
                episode.raises.iter().any(|(replica, sent, answered)| self.struck(*replica, &kinds, *sent..*answered));
            assert!(
                !is_early || (was_without && episode.story != Story::Expired),
                "too early: {told:?} for {episode:?}"
            );
            assert!(told.first() != Some(&"resolved"), "a resolve of what never went out: {episode:?}");
            if !was_without && !episode.has_lost_request {
                assert_eq!(told, expected, "a wrong course: {episode:?}");
                exact += 1;
            }
        }
        exact
    }
}
