//! All processes of a command: its session. Its process group alone is not enough, since `timeout`
//! and a shell's job control make groups of their own.

use std::fs;

use nix::{
    sys::signal::{Signal, killpg},
    unistd::{Pid, getpgid, getsid},
};

#[derive(Clone, Copy)]
pub(super) struct Session(pub Pid);

impl Session {
    /// The process groups that have a living member.
    fn groups(self) -> Vec<Pid> {
        let all = fs::read_dir("/proc").into_iter().flatten().flatten();
        let ids = all.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw));
        let members = ids.filter(|id| getsid(Some(*id)) == Ok(self.0) && !is_zombie(*id));
        let mut groups: Vec<Pid> = members.filter_map(|id| getpgid(Some(id)).ok()).collect();
        groups.sort_unstable();
        groups.dedup();
        groups
    }

    /// It looks twice, since one look can miss a process that forks and exits meanwhile.
    pub fn is_gone(self) -> bool {
        self.groups().is_empty() && self.groups().is_empty()
    }

    pub fn signal(self, signal: Signal) {
        for group in self.groups() {
            let _ = killpg(group, signal);
        }
    }
}

/// A process whose first thread has ended shows as a zombie while its other threads work on.
fn is_zombie(id: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
    status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n")
}
