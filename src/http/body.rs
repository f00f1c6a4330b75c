//! JSON request bodies, whatever their content type, with errors that name the field.

use std::time::Duration;

use actix_web::{FromRequest, HttpRequest, dev::Payload, http::header::CONTENT_LENGTH};
use futures_util::{StreamExt, future::LocalBoxFuture};
use serde::{Deserialize, de::DeserializeOwned};
use soloist_actors::{Code, shorten};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, sleep_until, timeout},
};

use super::Problem;

pub const LIMIT: usize = 256 * 1024;
const READ_LIMIT: Duration = Duration::from_secs(30);
const STALLED_AFTER: Duration = Duration::from_millis(500);

/// Bounds the memory that large bodies take. Prometheus never retries, so others wait their turn.
static LARGE_BODIES: Semaphore = Semaphore::const_new(32);

/// A JSON object. No body counts as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest for Body<T> {
    type Error = Problem;
    type Future = LocalBoxFuture<'static, Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (bytes, has_query) = (read(request, payload.take(), LIMIT), !request.query_string().is_empty());
        Box::pin(async move {
            if has_query {
                return Err(Problem::new(
                    Code::InvalidRequest,
                    "This route takes no query. Send its fields in a JSON body.",
                ));
            }
            match trim(&bytes.await?.0) {
                [] => parse(b"{}"),
                object @ [b'{', ..] => parse(object),
                _ => Err(Problem::new(
                    Code::InvalidRequest,
                    "The body is not a JSON object. Send {\"field\": …} in UTF-8.",
                )),
            }
            .map(Self)
        })
    }
}

/// Reads a body of up to `limit` bytes. One that outgrows [`LIMIT`] needs a permit, which it gives up if it
/// stalls while others may be waiting for one.
pub fn read<S, E>(
    request: &HttpRequest,
    mut payload: S,
    limit: usize,
) -> impl Future<Output = Result<(Vec<u8>, Option<SemaphorePermit<'static>>), Problem>> + use<S, E>
where
    S: futures_util::Stream<Item = Result<actix_web::web::Bytes, E>> + Unpin,
{
    let announced =
        request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok()).unwrap_or(0);
    let cut_off = || Problem::new(Code::InvalidRequest, "The body did not arrive whole. Send the request again.");
    let whole = async move {
        let (mut bytes, mut permit, mut check) = (Vec::new(), None, None);
        while bytes.len().max(announced) <= limit {
            if bytes.len() > LIMIT && permit.is_none() {
                permit = LARGE_BODIES.acquire().await.ok();
                check = Some((Instant::now() + STALLED_AFTER, bytes.len()));
            }
            tokio::select! {
                biased;
                chunk = payload.next() => match chunk {
                    Some(chunk) => bytes.extend_from_slice(&chunk.map_err(|_| cut_off())?),
                    None => return Ok((bytes, permit)),
                },
                Some(before) = async { let (at, before) = check?; sleep_until(at).await; Some(before) } => {
                    if bytes.len() - before < LIMIT / 4 && LARGE_BODIES.available_permits() == 0 {
                        return Err(cut_off());
                    }
                    check = Some((Instant::now() + STALLED_AFTER, bytes.len()));
                }
            }
        }
        Err(Problem::new(
            Code::TooLarge,
            format!("The body is larger than {} KiB. Shorten its longest field.", limit / 1024),
        ))
    };
    async move { timeout(READ_LIMIT, whole).await.unwrap_or_else(|_| Err(cut_off())) }
}

pub fn trim(bytes: &[u8]) -> &[u8] {
    bytes.trim_prefix("\u{feff}".as_bytes()).trim_ascii()
}

pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Problem> {
    serde_json::from_slice(json).map_err(|error| {
        let cause = error.to_string();
        if !error.is_data() {
            return Problem::new(
                Code::InvalidRequest,
                format!("The body is not valid JSON: {cause}. Mend it and send it again."),
            );
        }
        // Tracking the path costs time, so it is done only for a body that has failed.
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(json));
        let field = tracked.err().map(|error| shorten(&error.path().to_string(), 100)).filter(|path| path != ".");
        let cause = cause.rsplit_once(" at line ").map_or(cause.as_str(), |(cause, _)| cause);
        let cause = shorten(&crate::wording::plain(cause), 400);
        Problem::new(Code::InvalidRequest, format!("{}: {cause}", field.as_deref().unwrap_or("body")))
    })
}
