//! The typed messages that a coordinator takes.

use crate::{Result, coordinator::Core};

/// Which limit a request counts against.
#[doc(hidden)]
pub enum Quota {
    Requests,
    /// Long waits are counted apart, so that followers cannot crowd out other requests.
    Waits,
    /// Health and metrics matter most when the replica is at its limits.
    Unlimited,
}

impl Quota {
    pub(crate) fn of_wait(wait: crate::Period) -> Self {
        if wait.0.is_zero() { Self::Requests } else { Self::Waits }
    }
}

/// A message for [`Coordinator::send`](crate::Coordinator::send), or for its actix address.
pub trait Request: actix::Message<Result = Result<Self::Reply>> + Send + Sized + 'static {
    type Reply: Send + 'static;

    #[doc(hidden)]
    fn quota(&self) -> Quota {
        Quota::Requests
    }

    #[doc(hidden)]
    fn perform(self, core: &Core) -> impl Future<Output = Result<Self::Reply>> + Send;
}

/// Makes a type a [`Request`].
macro_rules! request {
    ($message:ty => $reply:ty, $(quota: $quota:expr,)? |$this:ident, $core:ident| $body:expr) => {
        impl actix::Message for $message {
            type Result = $crate::Result<$reply>;
        }

        impl $crate::Request for $message {
            type Reply = $reply;

            $(fn quota(&self) -> $crate::request::Quota {
                let quota: fn(&Self) -> $crate::request::Quota = $quota;
                quota(self)
            })?

            async fn perform($this, $core: &$crate::coordinator::Core) -> $crate::Result<$reply> {
                $body
            }
        }
    };
}
pub(crate) use request;
