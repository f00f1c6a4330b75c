//! Plain-text mail over SMTP.

use anyhow::{Result, anyhow, ensure};
use async_trait::async_trait;
use jiff::Timestamp;
use lettre::{
    AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    address::Envelope,
    message::{Mailbox, header::ContentType},
    transport::smtp,
};
use soloist_actors::{EventNotification, Notification, Reached, Sink, SinkError, causes, shorten};
use url::Url;
use uuid::Uuid;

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
        let from: Mailbox = mailbox("from", from)?;
        // The path is the name to greet with. Some relays refuse an address, `localhost` or a bare host name.
        if url.path().trim_matches('/').is_empty() {
            let host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
            url.set_path(if host.contains('.') && !host.starts_with("localhost") {
                &host
            } else {
                from.email.domain()
            });
        }
        Ok(Self {
            transport: AsyncSmtpTransport::<Tokio1Executor>::from_url(url.as_str()).map_err(|_| bad_url())?.build(),
            from,
            to: to.iter().map(|to| mailbox("to", to)).collect::<Result<_>>()?,
        })
    }

    async fn mail(
        &self,
        id: Uuid,
        title: &str,
        time: Timestamp,
        text: &str,
        reached: &Reached,
    ) -> Result<String, SinkError> {
        let message = self.to.iter().cloned().fold(Message::builder(), |message, to| message.to(to));
        let message = message
            .from(self.from.clone())
            .subject(shorten(title, 200))
            .message_id(Some(format!("<{id}@{}>", self.from.email.domain())))
            .header(ContentType::TEXT_PLAIN)
            .body(format!("{title}\n{time}\n\n{}\n", shorten(text, 64 * 1024)))
            .map_err(|error| SinkError::Permanent(error.to_string()))?;
        let text = message.formatted();
        let to: Vec<_> =
            message.envelope().to().iter().filter(|address| !reached.contains(address.as_ref())).cloned().collect();
        if to.is_empty() {
            return Ok("every address has it".into());
        }
        match self.send(&to, &text, reached).await {
            Err(error) if error.status().is_some() && to.len() > 1 => self.send_to_each(&to, &text, reached).await,
            result => result.map_err(|error| failure(causes(&error), error.is_permanent())),
        }
    }

    async fn send(&self, to: &[lettre::Address], text: &[u8], reached: &Reached) -> Result<String, smtp::Error> {
        let envelope = Envelope::new(Some(self.from.email.clone()), to.to_vec()).expect("there is a recipient");
        let reply = self.transport.send_raw(&envelope, text).await?;
        to.iter().for_each(|address| reached.insert(address.as_ref()));
        Ok(format!("SMTP {} {}", reply.code(), reply.first_line().unwrap_or_default()))
    }

    /// One refused address must not keep the alert from the others.
    async fn send_to_each(&self, to: &[lettre::Address], text: &[u8], reached: &Reached) -> Result<String, SinkError> {
        let (mut refusals, mut is_final) = (Vec::new(), true);
        for address in to {
            if let Err(error) = self.send(std::slice::from_ref(address), text, reached).await {
                is_final &= error.is_permanent();
                refusals.push(format!("{address}: {}", causes(&error)));
            }
        }
        let taken = format!("{} of {} addresses got it", self.to.len() - refusals.len(), self.to.len());
        if refusals.is_empty() {
            Ok(taken)
        } else {
            Err(failure(format!("{taken}; {}", refusals.join("; ")), is_final))
        }
    }
}

fn failure(cause: String, is_final: bool) -> SinkError {
    if is_final { SinkError::Permanent(cause) } else { SinkError::temporary(cause) }
}

#[async_trait]
impl Sink for Email {
    async fn deliver(&self, notification: &Notification) -> Result<String, SinkError> {
        let Notification { id, raised_at, message, reached, .. } = notification;
        self.mail(*id, &notification.title(), *raised_at, message, reached).await
    }

    async fn deliver_event(&self, notification: &EventNotification) -> Result<String, SinkError> {
        let EventNotification { id, event, message, reached, .. } = notification;
        self.mail(*id, &notification.title(), event.timestamp, message, reached).await
    }

    fn concurrency(&self) -> usize {
        4
    }
}
