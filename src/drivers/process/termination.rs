//! Ends a command's processes in an order that loses none of their output.
//!
//! Each gets SIGTERM, and SIGKILL when the grace is over. One that reads a pipe, as `tee` does, first
//! gets time to pass on the last lines of the processes that write to it.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fs::File,
    time::Duration,
};

use nix::{sys::signal::Signal, unistd::Pid};

use super::{
    filters::{self, Flow},
    protocol::monotonic,
    table::Process,
};

pub(super) struct Termination {
    /// The names of those that were signalled.
    pub signalled: BTreeSet<String>,
    /// Those that have had no SIGTERM yet, with when it is due. Later ones are some handler's clean-up.
    pending: HashMap<Pid, Duration>,
    /// The names of the filters that were signalled in the middle of their work.
    pub cut: BTreeSet<String>,
    kill_at: Duration,
    kill_filters_at: Duration,
    grace: Duration,
    flush_time: Duration,
    /// Only after the command has exited by itself.
    flow: Option<Flow>,
    filters: HashSet<Pid>,
    /// Steps that a script has begun since the stop, and scripts that are spared no longer for that.
    new_steps: HashSet<Pid>,
    going_on: HashSet<Pid>,
    /// Their inputs, so that what feeds them does not die of SIGPIPE in the middle of its clean-up.
    kept_open: Vec<File>,
}

impl Termination {
    pub fn begin(processes: &[Process], grace: Duration, flush_time: Duration) -> Self {
        let now = monotonic();
        let due = |process: &Process| if process.input().is_some() { now + flush_time } else { now };
        let pending = processes.iter().map(|process| (process.id, due(process))).collect();
        let (signalled, cut, kill_at) = (BTreeSet::new(), BTreeSet::new(), now + grace);
        Self {
            signalled,
            cut,
            pending,
            kill_at,
            kill_filters_at: kill_at,
            grace,
            flush_time,
            flow: None,
            filters: HashSet::new(),
            new_steps: HashSet::new(),
            going_on: HashSet::new(),
            kept_open: Vec::new(),
        }
    }

    /// For what a command leaves as it exits by itself.
    pub fn after_exit(processes: &[Process], grace: Duration) -> Self {
        let mut this = Self { flow: Some(Flow::new(processes)), ..Self::begin(processes, grace, grace / 2) };
        let filters = filters::among(processes, &this.filters);
        this.spare(&filters);
        this.filters = filters;
        this
    }

    fn spare(&mut self, filters: &HashSet<Pid>) {
        let now = monotonic();
        self.kill_filters_at = now + self.grace;
        for (_, due) in self.pending.iter_mut().filter(|(id, _)| filters.contains(id)) {
            *due = now + self.flush_time;
        }
    }

    /// Sends the signals that are due. While `is_patient`, the grace of filters starts anew whenever they get on.
    pub fn advance(&mut self, processes: &[Process], is_patient: bool) {
        let written: HashSet<u64> = processes.iter().flat_map(Process::outputs).collect();
        let ids = if self.flow.is_some() { filters::among(processes, &self.filters) } else { HashSet::new() };
        self.filters.clone_from(&ids);
        let filters: Vec<_> = processes.iter().filter(|process| ids.contains(&process.id)).collect();
        let has_moved = self.flow.as_mut().is_some_and(|flow| flow.has_moved(&filters, &written));
        // Once all have had SIGTERM, what they print is their clean-up.
        if has_moved && is_patient && ids.iter().any(|id| self.pending.contains_key(id)) {
            self.spare(&ids);
        }
        let is_unfinished = self.flow.as_ref().is_some_and(|flow| flow.is_unfinished(&filters, self.flush_time));
        let now = monotonic();
        // A script that is fed by a pipe would take the end of one step as its cue for the next. So in a stop, what
        // it starts has SIGTERM right after it and no sooner, unless that is what feeds it. This holds their inputs.
        let mut waiting: HashMap<Pid, Option<u64>> = HashMap::new();
        for process in processes {
            let is_step =
                waiting.get(&process.parent).is_some_and(|input| process.outputs().all(|pipe| Some(pipe) != *input));
            // Only one that is seen twice counts, since a filter may run a quick `date` for each line.
            if is_step && self.new_steps.contains(&process.id) {
                let script = processes.iter().find(|script| script.id == process.parent);
                if let Some(script) = script.filter(|script| !filters_its_parent(script, processes))
                    && self.going_on.insert(script.id)
                {
                    self.kept_open.extend(script.open_input());
                }
            } else if is_step && self.pending.insert(process.id, now).is_none() {
                self.new_steps.insert(process.id);
            }
            if self.flow.is_none() && self.pending.contains_key(&process.id) {
                waiting.insert(process.id, process.input());
            }
            let is_filter = ids.contains(&process.id);
            let kill_at = if is_filter { self.kill_filters_at } else { self.kill_at };
            let signals: &[Signal] = match self.pending.get_mut(&process.id) {
                _ if now >= kill_at => &[Signal::SIGKILL],
                _ if is_step => continue,
                Some(_) if self.going_on.contains(&process.id) || self.going_on.contains(&process.parent) => {
                    &[Signal::SIGTERM, Signal::SIGCONT]
                }
                Some(due) if process.input().is_some_and(|pipe| written.contains(&pipe)) => {
                    *due = now + self.flush_time;
                    continue;
                }
                Some(due) if now >= *due => &[Signal::SIGTERM, Signal::SIGCONT],
                _ => continue,
            };
            signals.iter().for_each(|signal| process.signal(*signal));
            self.pending.remove(&process.id);
            waiting.remove(&process.id);
            // What a cut filter leaves behind is a part of the same cut.
            let is_cut = (is_filter && is_unfinished) || (!self.cut.is_empty() && (is_filter || now >= kill_at));
            let names = if is_cut { &mut self.cut } else { &mut self.signalled };
            names.insert(process.name.clone());
        }
    }
}

/// As in `exec > >(…)`.
fn filters_its_parent(process: &Process, all: &[Process]) -> bool {
    all.iter()
        .filter(|other| other.id == process.parent)
        .flat_map(Process::outputs)
        .any(|pipe| Some(pipe) == process.input())
}

/// The command's session after it has exited: what must end, and those that carry a daemon's output.
pub(super) fn leftovers(descendants: Vec<Process>, session: Pid) -> (Vec<Process>, Vec<Process>) {
    let mut carriers = Vec::new();
    let (mut leftovers, mut staying): (Vec<_>, Vec<_>) =
        descendants.into_iter().partition(|process| process.session == session);
    while !staying.is_empty() {
        let written: HashSet<u64> = staying.iter().flat_map(Process::outputs).collect();
        carriers.extend(staying.into_iter().filter(|process| process.session == session));
        staying =
            leftovers.extract_if(.., |process| process.input().is_some_and(|pipe| written.contains(&pipe))).collect();
    }
    (leftovers, carriers)
}
