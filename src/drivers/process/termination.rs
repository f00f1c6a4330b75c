//! Ends a command's processes in an order that loses none of their output.
//!
//! Each gets SIGTERM, and SIGKILL when the grace is over. One that reads a pipe, as `tee` does, first
//! gets time to pass on the last lines of the processes that write to it.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use nix::{sys::signal::Signal, unistd::Pid};

use super::{protocol::monotonic, table::Process};

pub(super) struct Termination {
    /// The names of those that were signalled.
    pub signalled: BTreeSet<String>,
    /// Those that have had no SIGTERM yet, with when it is due. Later ones are some handler's clean-up.
    pending: HashMap<Pid, Duration>,
    kill_at: Duration,
    flush_time: Duration,
}

impl Termination {
    pub fn begin(processes: &[Process], grace: Duration, flush_time: Duration) -> Self {
        let now = monotonic();
        let due = |process: &Process| if process.input().is_some() { now + flush_time } else { now };
        let pending = processes.iter().map(|process| (process.id, due(process))).collect();
        Self { signalled: BTreeSet::new(), pending, kill_at: now + grace, flush_time }
    }

    /// Sends the signals that are due.
    pub fn advance(&mut self, processes: &[Process]) {
        let now = monotonic();
        let written: HashSet<u64> = processes.iter().flat_map(Process::outputs).collect();
        for process in processes {
            let signals: &[Signal] = match self.pending.get_mut(&process.id) {
                _ if now >= self.kill_at => &[Signal::SIGKILL],
                Some(due) if process.input().is_some_and(|pipe| written.contains(&pipe)) => {
                    *due = now + self.flush_time;
                    continue;
                }
                Some(due) if now >= *due => &[Signal::SIGTERM, Signal::SIGCONT],
                _ => continue,
            };
            signals.iter().for_each(|signal| process.signal(*signal));
            self.pending.remove(&process.id);
            self.signalled.insert(process.name.clone());
        }
    }
}

/// What must end after the command has exited: its session, less those that carry a daemon's output.
pub(super) fn leftovers(descendants: Vec<Process>, session: Pid) -> Vec<Process> {
    let (mut leftovers, mut staying): (Vec<_>, Vec<_>) =
        descendants.into_iter().partition(|process| process.session == session);
    while !staying.is_empty() {
        let written: HashSet<u64> = staying.iter().flat_map(Process::outputs).collect();
        staying =
            leftovers.extract_if(.., |process| process.input().is_some_and(|pipe| written.contains(&pipe))).collect();
    }
    leftovers
}
