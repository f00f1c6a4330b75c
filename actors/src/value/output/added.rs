//! The secrets that a build names in its own output, with `::add-mask::VALUE`.

use super::mask::{Mask, SHORTEST};

pub(super) const MARKER: &str = "::add-mask::";
pub(super) const MAX_VALUES: usize = 1000;
pub(super) const MAX_VALUE_BYTES: usize = 16 * 1024;
pub(super) const MAX_TOTAL_BYTES: usize = 64 * 1024;

/// A mask that takes further values, up to a limit.
#[derive(Clone)]
pub(super) struct GrowingMask {
    mask: Mask,
    values: Vec<String>,
    /// How many values each added group of the mask holds. The values after those are in no group yet.
    groups: Vec<usize>,
    is_over_limit: bool,
}

impl GrowingMask {
    pub fn new(mask: Mask) -> Self {
        Self { mask, values: Vec::new(), groups: Vec::new(), is_over_limit: false }
    }

    pub fn add(&mut self, value: &str) {
        if self.is_over_limit || value.len() < SHORTEST || self.values.iter().any(|known| known == value) {
            return;
        }
        let total = self.values.iter().map(String::len).sum::<usize>() + value.len();
        if self.values.len() == MAX_VALUES || value.len() > MAX_VALUE_BYTES || total > MAX_TOTAL_BYTES {
            self.exceed_limit();
        } else {
            self.values.push(value.into());
        }
    }

    pub fn exceed_limit(&mut self) {
        self.is_over_limit = true;
    }

    pub fn is_over_limit(&self) -> bool {
        self.is_over_limit
    }

    /// None once a value has been refused, since any text could then hold it.
    pub fn current(&mut self) -> Option<&Mask> {
        let mut size = self.values.len() - self.groups.iter().sum::<usize>();
        if size > 0 && !self.is_over_limit {
            // Each group stays at least twice as large as the next, so there are few, and a value is rebuilt rarely.
            let mut replaced = 0;
            while let Some(smaller) = self.groups.pop_if(|last| *last < 2 * size) {
                (size, replaced) = (size + smaller, replaced + 1);
            }
            self.groups.push(size);
            let secrets: Vec<_> =
                self.values[self.values.len() - size..].iter().flat_map(|value| forms(value)).collect();
            self.is_over_limit = self.mask.add_group(&secrets, replaced).is_err();
        }
        (!self.is_over_limit).then_some(&self.mask)
    }
}

/// GitHub's toolkit escapes a value, and a shell's `echo` does not.
fn forms(value: &str) -> impl Iterator<Item = String> {
    let unescaped = value.replace("%0D", "\r").replace("%0A", "\n").replace("%25", "%");
    (unescaped != value).then_some(unescaped).into_iter().chain([value.to_owned()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_come_one_by_one_are_rebuilt_only_a_few_times() {
        let (mut mask, mut built) = (GrowingMask::new(Mask::default()), 0);
        for n in 0..128 {
            mask.add(&format!("v{n:03}"));
            assert_eq!(mask.current().unwrap().apply(&format!("v000 v{:03} v{n:03} v999", n / 2)), "*** *** *** v999");
            built += mask.groups.last().unwrap();
            assert!(mask.groups.len() <= 7);
        }
        assert!(built <= 128 * 5, "{built}");
    }
}
