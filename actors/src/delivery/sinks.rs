//! The configured sinks, as those who queue deliveries see them.

use std::sync::Arc;

use actix::Addr;

use super::{LogSink, Sink, SinkActor};
use crate::{
    runtime::{Mailbox, Tick},
    value::{Name, Severity, Trusted},
};

/// A sink, with the mildest severity that it takes.
#[derive(Clone)]
pub(crate) struct SinkConfig {
    pub name: Name,
    pub floor: Severity,
    pub sink: Arc<dyn Sink>,
}

impl SinkConfig {
    pub fn takes(&self, severity: Severity) -> bool {
        severity <= self.floor
    }
}

#[derive(Clone)]
pub(crate) struct Sinks(Arc<[(SinkConfig, Addr<SinkActor>)]>);

impl Sinks {
    /// With no sink, alerts go to the log. Also gives each sink's mailbox.
    pub fn new(mut configs: Vec<SinkConfig>) -> (Self, Vec<(SinkConfig, Mailbox<SinkActor>)>) {
        if configs.is_empty() {
            configs.push(SinkConfig {
                name: Name::trusted("log".into()),
                floor: Severity::P3,
                sink: Arc::new(LogSink),
            });
        }
        let mailboxes: Vec<_> = configs.into_iter().map(|config| (config, Mailbox::new())).collect();
        (Self(mailboxes.iter().map(|(config, mailbox)| (config.clone(), mailbox.address())).collect()), mailboxes)
    }

    pub fn iter(&self) -> impl Iterator<Item = &SinkConfig> + Clone {
        self.0.iter().map(|(config, _)| config)
    }

    /// Says that the outbox has new deliveries.
    pub fn wake(&self) {
        self.0.iter().for_each(|(_, actor)| actor.do_send(Tick));
    }
}
