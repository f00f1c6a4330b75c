//! Gives a command's filters, as in `exec > >(ts)`, the time to pass on its last lines after it has exited.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use nix::unistd::Pid;

use super::{
    protocol::monotonic,
    table::{self, Process},
};

/// A server that was given a pipe, as in `echo y | server &`, prints for ever but takes no more input. So
/// printing counts only for this long after input was last taken.
const LONGEST_WITHOUT_INPUT: Duration = Duration::from_secs(60);
/// For the line that a filter has just read.
const LAST_LINE: Duration = Duration::from_millis(200);
/// These pass on at once what they read.
const UNBUFFERED: [&str; 2] = ["tee", "cat"];

/// Those that read a pipe, and what they started for their work. One that is `known` stays a filter when it has closed
/// its input, as `sort` does before it prints, and as any does while it exits.
pub(super) fn among(processes: &[Process], known: &HashSet<Pid>) -> HashSet<Pid> {
    let mut filters = HashSet::new();
    for process in processes {
        if known.contains(&process.id) || filters.contains(&process.parent) || process.input().is_some() {
            filters.insert(process.id);
        }
    }
    filters
}

/// Follows the work of the filters whose input comes to an end.
pub(super) struct Flow {
    /// The fewest bytes seen in each pipe since its writers ended. That can fall only so often.
    unread: HashMap<u64, usize>,
    written: HashMap<Pid, u64>,
    took_input: Duration,
    printed: Option<Duration>,
}

impl Flow {
    pub fn new(processes: &[Process]) -> Self {
        Self {
            unread: processes.iter().filter_map(|process| Some((process.input()?, usize::MAX))).collect(),
            written: HashMap::new(),
            took_input: monotonic(),
            printed: None,
        }
    }

    /// Whether they have got on since the last call. `fed` holds the pipes that still have a writer.
    pub fn has_moved(&mut self, filters: &[&Process], fed: &HashSet<u64>) -> bool {
        let now = monotonic();
        for filter in filters {
            if let Some(pipe) = filter.input().filter(|pipe| !fed.contains(pipe))
                && let Some(fewest) = self.unread.get_mut(&pipe)
                && let Some(unread) = filter.unread().filter(|unread| *unread < *fewest)
            {
                (*fewest, self.took_input) = (unread, now);
            }
        }
        let written: HashMap<_, _> = filters.iter().filter_map(|filter| Some((filter.id, filter.written()?))).collect();
        if written.iter().any(|(id, count)| self.written.get(id).is_some_and(|before| before < count)) {
            self.printed = Some(now);
        }
        self.written = written;
        self.took_input == now || (self.printed == Some(now) && now < self.took_input + LONGEST_WITHOUT_INPUT)
    }

    /// Whether they have input left, or have printed within `lately`.
    pub fn is_unfinished(&self, filters: &[&Process], lately: Duration) -> bool {
        self.printed.is_some_and(|at| monotonic() < at + lately)
            || filters.iter().any(|filter| filter.unread() > Some(0))
    }
}

/// Follows the filters that also carry a daemon's output. Their input never ends, so nothing can make them
/// flush, and ending them would kill the daemon at its next write.
#[derive(Default)]
pub(super) struct Carriers {
    /// The names of those that may hold lines of the log.
    pub holding: BTreeSet<String>,
    fewest_unread: Option<usize>,
    until: Duration,
}

impl Carriers {
    /// Whether they have caught up, or have come no closer to that for `patience`. `members` are what is left
    /// of the command's session.
    pub fn are_done(&mut self, mut members: Vec<Process>, patience: Duration) -> bool {
        let (mut carriers, mut to_log) = (Vec::new(), Vec::from_iter(table::pipe(Pid::this(), 1)));
        while let Some(pipe) = to_log.pop() {
            for writer in members.extract_if(.., |member| member.pipe(1) == Some(pipe)) {
                to_log.extend(writer.input());
                carriers.push(writer);
            }
        }
        let (now, unread) = (monotonic(), carriers.iter().filter_map(Process::unread).sum::<usize>());
        if self.fewest_unread.is_none_or(|fewest| unread < fewest) {
            (self.fewest_unread, self.until) = (Some(unread), now + if unread == 0 { LAST_LINE } else { patience });
        }
        let names = carriers.iter().map(|carrier| carrier.name.clone());
        self.holding =
            names.filter(|name| self.fewest_unread > Some(0) || !UNBUFFERED.contains(&name.as_str())).collect();
        carriers.is_empty() || now >= self.until
    }
}
