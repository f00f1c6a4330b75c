//! Room for work, reserved before the statement that grants the work. Builds and deliveries both use it.
//!
//! A place goes with its work. So when all places are back, nothing is running and nothing is about to.

use std::sync::Arc;

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

#[derive(Clone)]
pub(crate) struct Room {
    places: Arc<Semaphore>,
    size: u32,
    /// Fires when no more work may start.
    closed: CancellationToken,
}

/// Places, and the token that the work granted for them will bear.
pub(crate) struct Reservation {
    pub token: Uuid,
    /// A time before the statement was sent.
    pub asked: Instant,
    places: OwnedSemaphorePermit,
}

impl Room {
    pub fn new(size: u32, closed: CancellationToken) -> Self {
        Self { places: Arc::new(Semaphore::new(size as usize)), size, closed }
    }

    /// The places that are free now, up to `most`. None if there are none.
    pub fn try_reserve(&self, most: usize, token: Uuid) -> Option<Reservation> {
        let count = self.places.available_permits().min(most);
        let places = self.places.clone().try_acquire_many_owned(count as u32).ok()?;
        // Checked last, so that `idle` cannot miss a reservation.
        (count > 0 && !self.closed.is_cancelled()).then(|| Reservation { token, asked: Instant::now(), places })
    }

    /// Resolves when a place is free. It is first in line for that place.
    pub async fn has_space(&self) {
        drop(self.places.acquire().await);
        if self.closed.is_cancelled() {
            std::future::pending::<()>().await;
        }
    }

    /// Once the room is closed: waits until all its work has ended.
    pub async fn idle(&self) {
        drop(self.places.acquire_many(self.size).await);
    }
}

impl Reservation {
    pub fn places(&self) -> usize {
        self.places.num_permits()
    }

    /// A place for one piece of work, which frees it by dropping it.
    pub fn take_place(&mut self) -> Option<OwnedSemaphorePermit> {
        self.places.split(1)
    }

    pub fn free_places(&mut self) {
        drop(self.places.split(self.places()));
    }
}
