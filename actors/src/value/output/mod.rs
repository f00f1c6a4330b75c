//! Turns what a build or a job prints into text that is safe to store and to show.

mod added;
mod encodings;
mod lines;
mod mask;

pub use self::lines::{MaskedLines, Stream};
pub(crate) use self::{lines::MAX_LINE, mask::Mask};

impl Default for Mask {
    #[expect(clippy::expect_used, reason = "only too many secrets make it fail")]
    fn default() -> Self {
        Self::new(&[]).expect("there is nothing to mask")
    }
}
