//! Plain-text mail over SMTP.

use anyhow::{Result, anyhow, ensure};
use async_trait::async_trait;
use lettre::{
    AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    address::Envelope,
    message::{Mailbox, header::ContentType},
};
use soloist_actors::{Notification, Sink, SinkError, causes, shorten};
use url::Url;

use crate::config::{Address, Secret};

pub struct Email {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
    to: Vec<Mailbox>,
}

impl Email {
    pub fn new(url: &Secret, from: &str, to: &[String]) -> Result<Self> {
        let bad_url = || anyhow!("url must be smtp://HOST:PORT or smtps://USER:PASSWORD@HOST:PORT.");
        let mut url = Url::parse(url.expose()).map_err(|_| bad_url())?;
        // A password must not cross the network in the clear.
        let exposed = url.password().is_some() && !url.host_str().is_some_and(Address::names_loopback);
        if url.scheme() == "smtp" && exposed && url.query().is_none() {
            url.set_query(Some("tls=required"));
        }
        let mailbox = |key: &str, text: &str| {
            text.trim()
                .parse()
                .map_err(|_| anyhow!("{key}: {text:?} is not a mail address. Write it as ops@example.com."))
        };
        ensure!(!to.is_empty(), "to is empty. List at least one address.");
        Ok(Self {
            transport: AsyncSmtpTransport::<Tokio1Executor>::from_url(url.as_str()).map_err(|_| bad_url())?.build(),
            from: mailbox("from", from)?,
            to: to.iter().map(|to| mailbox("to", to)).collect::<Result<_>>()?,
        })
    }

    async fn send(&self, to: &[lettre::Address], text: &[u8]) -> Result<String, SinkError> {
        let envelope = Envelope::new(Some(self.from.email.clone()), to.to_vec())
            .map_err(|error| SinkError::Permanent(error.to_string()))?;
        match self.transport.send_raw(&envelope, text).await {
            Ok(reply) => Ok(format!("SMTP {} {}", reply.code(), reply.first_line().unwrap_or_default())),
            Err(error) if error.is_permanent() => Err(SinkError::Permanent(causes(&error))),
            Err(error) => Err(SinkError::temporary(causes(&error))),
        }
    }

    /// One refused address must not keep the alert from the others.
    async fn send_to_each(&self, text: &[u8]) -> Result<String, SinkError> {
        let mut refusals = Vec::new();
        for Mailbox { email, .. } in &self.to {
            match self.send(std::slice::from_ref(email), text).await {
                Err(SinkError::Permanent(cause)) => refusals.push(format!("{email}: {cause}")),
                result => drop(result?),
            }
        }
        let taken = format!("{} of {} addresses got it", self.to.len() - refusals.len(), self.to.len());
        if refusals.is_empty() {
            Ok(taken)
        } else {
            Err(SinkError::Permanent(format!("{taken}; {}", refusals.join("; "))))
        }
    }
}

#[async_trait]
impl Sink for Email {
    async fn deliver(&self, notification: &Notification) -> Result<String, SinkError> {
        let title = notification.title();
        let message = self.to.iter().cloned().fold(Message::builder(), |message, to| message.to(to));
        let message = message
            .from(self.from.clone())
            .subject(shorten(&title, 200))
            .message_id(Some(format!("<{}@{}>", notification.id, self.from.email.domain())))
            .header(ContentType::TEXT_PLAIN)
            .body(format!("{title}\n{}\n\n{}\n", notification.raised_at, shorten(&notification.message, 64 * 1024)))
            .map_err(|error| SinkError::Permanent(error.to_string()))?;
        let text = message.formatted();
        match self.send(message.envelope().to(), &text).await {
            Err(SinkError::Permanent(_)) if self.to.len() > 1 => self.send_to_each(&text).await,
            result => result,
        }
    }

    fn concurrency(&self) -> usize {
        4
    }
}
