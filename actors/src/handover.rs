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

pub(crate) struct Handover {
    bunch: Mutex<Bunch>,
    arbiter: ArbiterHandle,
}

impl Handover {
    pub fn new(arbiter: ArbiterHandle) -> Arc<Self> {
        Arc::new(Self { bunch: Mutex::default(), arbiter })
    }

    /// Jobs run in order. Each leaves once the caller's thread has run the tasks that are ready now.
    pub fn pass(self: &Arc<Self>, job: impl FnOnce() + Send + 'static) {
        let (caller, mut bunch) = (Handle::current(), self.bunch.lock());
        bunch.jobs.push(Box::new(job));
        if bunch.jobs.len() >= FULL || caller.runtime_flavor() != RuntimeFlavor::CurrentThread {
            self.send(&mut bunch);
        } else if bunch.sender.replace(caller.id()) != Some(caller.id()) {
            // A runtime that is ending drops the task at once, and that takes the lock.
            drop(bunch);
            let sender = SendsOnDrop(self.clone());
            caller.spawn(async move { drop(sender) });
        }
    }

    fn send(&self, bunch: &mut Bunch) {
        let Bunch { jobs, .. } = std::mem::take(bunch);
        if !jobs.is_empty() {
            self.arbiter.spawn_fn(|| jobs.into_iter().for_each(|job| job()));
        }
    }
}

/// So that the bunch leaves also when the caller's runtime ends first.
struct SendsOnDrop(Arc<Handover>);

impl Drop for SendsOnDrop {
    fn drop(&mut self) {
        self.0.send(&mut self.0.bunch.lock());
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
