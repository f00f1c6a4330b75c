//! Passes callers' messages to the actors' thread in bunches.
//!
//! Woken for each message, that thread would take turns with the caller's on one core, and the
//! switches would cost more than the messages.

use std::sync::Arc;

use actix::ArbiterHandle;
use parking_lot::Mutex;
use tokio::runtime::{self, Handle, RuntimeFlavor};

/// A full bunch leaves at once, so that both threads have work.
const FULL: usize = 16;

#[derive(Default)]
struct Bunch {
    jobs: Vec<Box<dyn FnOnce() + Send>>,
    /// The runtime that has a task ready to send it. No caller depends on another caller's runtime.
    sender: Option<runtime::Id>,
}

#[derive(Clone)]
pub(crate) struct Handover(Arc<(Mutex<Bunch>, ArbiterHandle)>);

impl Handover {
    pub fn new(arbiter: ArbiterHandle) -> Self {
        Self(Arc::new((Mutex::default(), arbiter)))
    }

    /// Jobs run in order. Each leaves once the caller's thread has run the tasks that are ready now.
    pub fn pass(&self, job: impl FnOnce() + Send + 'static) {
        let (caller, mut bunch) = (Handle::current(), self.0.0.lock());
        bunch.jobs.push(Box::new(job));
        let leaves = bunch.jobs.len() >= FULL || caller.runtime_flavor() != RuntimeFlavor::CurrentThread;
        if leaves || bunch.sender.replace(caller.id()) != Some(caller.id()) {
            drop(bunch);
            let sender = SendsOnDrop(self.clone());
            if !leaves {
                caller.spawn(async move { drop(sender) });
            }
        }
    }
}

/// So that the bunch leaves also when the caller's runtime ends first.
struct SendsOnDrop(Handover);

impl Drop for SendsOnDrop {
    fn drop(&mut self) {
        let (bunch, arbiter) = &*self.0.0;
        let mut bunch = bunch.lock();
        let Bunch { jobs, .. } = std::mem::take(&mut *bunch);
        if !jobs.is_empty() {
            arbiter.spawn_fn(|| jobs.into_iter().for_each(|job| job()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, time::Duration};

    use super::*;

    #[actix::test]
    async fn jobs_keep_their_order_and_none_waits_for_a_runtime_that_has_stalled_or_ended() {
        let (arbiter, (done, order)) = (actix::Arbiter::new(), mpsc::channel());
        let handover = Handover::new(arbiter.handle());
        let pass = move |job: usize| {
            let done = done.clone();
            handover.pass(move || done.send(job).unwrap());
        };
        let expect = move |jobs: std::ops::Range<usize>| {
            jobs.for_each(|job| assert_eq!(order.recv_timeout(Duration::from_secs(10)), Ok(job)));
        };
        let callers = std::thread::spawn(move || {
            let [stalled, lively] = [(); 2].map(|()| runtime::Builder::new_current_thread().build().unwrap());
            stalled.block_on(async { (0..=FULL).for_each(&pass) });
            expect(0..FULL);
            lively.block_on(async {
                pass(FULL + 1);
                tokio::task::yield_now().await;
            });
            expect(FULL..FULL + 2);
            stalled.block_on(async { pass(0) });
            drop(stalled);
            expect(0..1);
        });
        callers.join().unwrap();
        arbiter.stop();
    }
}
