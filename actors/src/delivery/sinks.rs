//! The configured sinks, as those who queue deliveries see them.

use std::sync::Arc;

use actix::{Addr, Recipient};

use super::{LogSink, Sink, SinkActor, SinkFilter};
use crate::{
    runtime::{Mailbox, Tick},
    value::{Name, Trusted},
};

/// A sink, and what it takes.
#[derive(Clone)]
pub(crate) struct SinkConfig {
    pub name: Name,
    pub filter: SinkFilter,
    pub sink: Arc<dyn Sink>,
}

#[derive(Clone)]
pub(crate) struct Sinks(Arc<[(SinkConfig, Addr<SinkActor>)]>);

impl Sinks {
    /// With no sink for them, alerts go to the log. Also gives each sink's mailbox.
    pub fn new(mut configs: Vec<SinkConfig>) -> (Self, Vec<(SinkConfig, Mailbox<SinkActor>)>) {
        let name = Name::trusted("log".into());
        if configs.iter().all(|config| config.filter.alerts.as_ref().is_some_and(Vec::is_empty) && config.name != name)
        {
            configs.push(SinkConfig { name, filter: SinkFilter::default(), sink: Arc::new(LogSink) });
        }
        let mailboxes: Vec<_> = configs.into_iter().map(|config| (config, Mailbox::new())).collect();
        (Self(mailboxes.iter().map(|(config, mailbox)| (config.clone(), mailbox.address())).collect()), mailboxes)
    }

    pub fn iter(&self) -> impl Iterator<Item = &SinkConfig> + Clone {
        self.0.iter().map(|(config, _)| config)
    }

    /// The actors of those that take events.
    pub fn of_events(&self) -> Vec<Recipient<Tick>> {
        let takers = self.0.iter().filter(|(config, _)| !config.filter.events.is_empty());
        takers.map(|(_, actor)| actor.clone().recipient()).collect()
    }

    /// Says that the outbox has new deliveries.
    pub fn wake(&self) {
        self.0.iter().for_each(|(_, actor)| actor.do_send(Tick));
    }
}
