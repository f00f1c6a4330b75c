//! The typed messages that a coordinator takes.

use crate::{Result, coordinator::Core};

/// A message for [`Coordinator::send`](crate::Coordinator::send), or for its actix address.
pub trait Request: actix::Message<Result = Result<Self::Reply>> + Send + Sized + 'static {
    type Reply: Send + 'static;

    /// Long waits are counted apart, so that followers cannot crowd out other requests.
    #[doc(hidden)]
    fn waits(&self) -> bool {
        false
    }

    #[doc(hidden)]
    fn perform(self, core: &Core) -> impl Future<Output = Result<Self::Reply>> + Send;
}

/// Makes a type a [`Request`].
macro_rules! request {
    ($message:ty => $reply:ty, $(waits: $waits:expr,)? |$this:ident, $core:ident| $body:expr) => {
        impl actix::Message for $message {
            type Result = $crate::Result<$reply>;
        }

        impl $crate::Request for $message {
            type Reply = $reply;

            $(fn waits(&self) -> bool {
                let waits: fn(&Self) -> bool = $waits;
                waits(self)
            })?

            async fn perform($this, $core: &$crate::coordinator::Core) -> $crate::Result<$reply> {
                $body
            }
        }
    };
}
pub(crate) use request;
