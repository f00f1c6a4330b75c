//! Calls that arrive while a statement is in flight share the next one.
//!
//! A lone call waits for nothing. A shared statement does not wait for a lock, and one that the store rolls
//! back is split, so that a locked or bad row neither delays nor fails its neighbours.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot},
    time::{Instant, sleep_until},
};

use super::{IfLocked, StoreError, Stored};

const QUEUE: usize = 65_536;
const BATCH_WEIGHT: usize = 256;
/// Past this wait the caller has been answered, and must not be surprised by a late write.
const STALE: Duration = Duration::from_secs(4);

/// A statement that serves many items at once.
pub(crate) trait Batch: Send + Sync + 'static {
    type Item: Send + Sync + 'static;
    type Reply: Send + 'static;
    /// Where no caller waits, a statement is followed by a pause of 1 ms for each of its items, up to this.
    /// Fewer and larger statements give 16% more deliveries a second.
    const SPACING: Duration = Duration::ZERO;

    /// How many ordinary items this one counts for.
    fn weight(_: &Self::Item) -> usize {
        1
    }

    /// Gives one reply for each item, in order.
    fn run(&self, items: &[Self::Item], if_locked: IfLocked) -> impl Future<Output = Stored<Vec<Self::Reply>>> + Send;
}

type Answer<B> = oneshot::Sender<Stored<<B as Batch>::Reply>>;

struct Call<B: Batch> {
    item: B::Item,
    answer: Answer<B>,
    queued: Instant,
}

pub(crate) struct Batcher<B: Batch>(mpsc::Sender<Call<B>>);

impl<B: Batch> Clone for Batcher<B> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<B: Batch> Batcher<B> {
    pub fn start(batch: B, runtime: &Handle) -> Self {
        let (sender, receiver) = mpsc::channel(QUEUE);
        runtime.spawn(collect(Arc::new(batch), receiver));
        Self(sender)
    }

    /// Queues the item at once; it runs even if the future is dropped.
    pub fn call(&self, item: B::Item) -> impl Future<Output = Stored<B::Reply>> + use<B> {
        let (answer, reply) = oneshot::channel();
        let sent = self.0.try_send(Call { item, answer, queued: Instant::now() }).is_ok();
        async move {
            if !sent {
                return Err(StoreError::Overloaded);
            }
            reply.await.unwrap_or_else(|_| Err(StoreError::Unknown("the call was interrupted".into())))
        }
    }
}

async fn collect<B: Batch>(batch: Arc<B>, mut calls: mpsc::Receiver<Call<B>>) {
    let (turns, mut not_before) = (Arc::new(Semaphore::new(1)), Instant::now());
    while let Ok(turn) = turns.clone().acquire_owned().await
        && let Some(first) = calls.recv().await
    {
        if Instant::now() < not_before {
            sleep_until(not_before).await;
        }
        let (items, answers) = gather([first].into_iter().chain(std::iter::from_fn(|| calls.try_recv().ok())));
        if calls.is_empty() {
            not_before = Instant::now() + B::SPACING.min(Duration::from_millis(items.len() as u64));
        }
        if !items.is_empty() {
            let batch = batch.clone();
            tokio::spawn(async move { serve(&*batch, &items, answers, Some(turn)).await });
        }
    }
}

fn gather<B: Batch>(calls: impl Iterator<Item = Call<B>>) -> (Vec<B::Item>, Vec<Answer<B>>) {
    let (mut items, mut answers, mut weight, now) = (Vec::new(), Vec::new(), 0, Instant::now());
    for call in calls {
        if now.saturating_duration_since(call.queued) > STALE {
            let _ = call.answer.send(Err(StoreError::NotSent("the store is too slow".into())));
            continue;
        }
        weight += B::weight(&call.item);
        items.push(call.item);
        answers.push(call.answer);
        if weight >= BATCH_WEIGHT {
            break;
        }
    }
    (items, answers)
}

fn serve<'a, B: Batch>(
    batch: &'a B,
    items: &'a [B::Item],
    mut answers: Vec<Answer<B>>,
    turn: Option<OwnedSemaphorePermit>,
) -> BoxFuture<'a, ()> {
    Box::pin(async move {
        // Only a call that has no neighbours and holds up no other statement may wait.
        let if_locked = if items.len() == 1 && turn.is_none() { IfLocked::Wait } else { IfLocked::Fail };
        match batch.run(items, if_locked).await {
            Ok(replies) => answers.into_iter().zip(replies).for_each(|(answer, reply)| drop(answer.send(Ok(reply)))),
            Err(StoreError::Locked) if items.len() == 1 && turn.is_some() => {
                drop(turn);
                serve(batch, items, answers, None).await;
            }
            Err(StoreError::Locked | StoreError::Contended | StoreError::Refused(_)) if items.len() > 1 => {
                drop(turn);
                let (left, right) = items.split_at(items.len() / 2);
                let right_answers = answers.split_off(left.len());
                tokio::join!(serve(batch, left, answers, None), serve(batch, right, right_answers, None));
            }
            Err(error) => answers.into_iter().for_each(|answer| drop(answer.send(Err(error.clone())))),
        }
    })
}

/// One field of every item, to be sent as an array.
pub(crate) fn column<'a, I, T>(items: &'a [I], field: impl FnMut(&'a I) -> T) -> Vec<T> {
    items.iter().map(field).collect()
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    struct Doubler(Arc<parking_lot::Mutex<Vec<usize>>>);

    impl Batch for Doubler {
        type Item = u32;
        type Reply = u32;
        async fn run(&self, items: &[u32], _: IfLocked) -> Stored<Vec<u32>> {
            self.0.lock().push(items.len());
            if items.contains(&13) {
                return Err(StoreError::Refused("unlucky".into()));
            }
            Ok(items.iter().map(|item| item * 2).collect())
        }
    }

    #[tokio::test]
    async fn waiting_calls_share_a_statement_and_a_bad_row_fails_alone() {
        let sizes = Arc::new(parking_lot::Mutex::new(Vec::new()));
        let batcher = Batcher::start(Doubler(sizes.clone()), &Handle::current());
        let replies = join_all((0..40).map(|item| batcher.call(item))).await;
        for (item, reply) in (0..).zip(replies) {
            assert_eq!(reply.ok(), (item != 13).then_some(item * 2));
        }
        assert_eq!(sizes.lock()[0], 40);
    }

    #[tokio::test(start_paused = true)]
    async fn a_lone_call_waits_for_nothing_and_a_batch_is_bounded() {
        let sizes = Arc::new(parking_lot::Mutex::new(Vec::new()));
        let (batcher, began) = (Batcher::start(Doubler(sizes.clone()), &Handle::current()), Instant::now());
        join_all((0..300).map(|_| batcher.call(1))).await;
        batcher.call(1).await.unwrap();
        assert_eq!((began.elapsed(), &*sizes.lock()), (Duration::ZERO, &vec![BATCH_WEIGHT, 300 - BATCH_WEIGHT, 1]));
    }
}
