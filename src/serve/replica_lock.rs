//! Proof that a replica on this machine is dead, so that its claims need not wait for their leases.
//!
//! Each replica locks a file named after it, and shares the lock with its watchdogs and running commands.
//! When the lock can be taken alone, all of them are gone.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use soloist_actors::{Coordinator, DeclareDead};
use uuid::Uuid;

use crate::drivers::hand_down_lock;

pub struct ReplicaLock {
    folder: PathBuf,
    own: PathBuf,
    file: Option<File>,
}

impl ReplicaLock {
    /// A replica can do without: then only its leases free its claims.
    pub fn take(data_dir: &Path, namespace: &str, replica: Uuid) -> Self {
        let folder = data_dir.join("replicas").join(namespace);
        let own = folder.join(replica.to_string());
        let lock = || -> io::Result<File> {
            fs::create_dir_all(&folder)?;
            // Locked before it has its name, so that nobody finds it free.
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.as_file().lock_shared()?;
            write!(file, "{}", file.as_file().metadata()?.ino())?;
            let file = file.persist(&own)?;
            // A file that nobody holds would show this replica as dead.
            hand_down_lock(&file).inspect_err(|_| drop(fs::remove_file(&own)))?;
            Ok(file)
        };
        let file = lock().inspect_err(|error| {
            tracing::warn!(%error, data_dir = %data_dir.display(), "data_dir is not writable, so claims will wait for their leases after a crash");
        });
        Self { file: file.ok(), folder, own }
    }

    pub async fn free_dead_replicas(&self, coordinator: &Coordinator) -> ! {
        loop {
            for path in fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
                if let Some(replica) = dead_replica(&path)
                    && coordinator.send(DeclareDead::new(replica)).await.is_ok()
                {
                    tracing::info!(%replica, "freed the claims of a dead replica");
                    let _ = fs::remove_file(path);
                }
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    pub fn release(&self) {
        if self.file.is_some() {
            let _ = fs::remove_file(&self.own);
        }
    }
}

fn dead_replica(path: &Path) -> Option<Uuid> {
    let replica = path.file_name()?.to_str()?.parse().ok()?;
    let file = File::open(path).ok()?;
    file.try_lock().ok()?;
    // A copy of a living replica's file is free too, but has another inode.
    (io::read_to_string(&file).ok()? == file.metadata().ok()?.ino().to_string()).then_some(replica)
}
