//! Turns what a build or a job prints into text that is safe to store and to show.

mod encodings;
mod lines;
mod mask;

pub(crate) use self::{
    lines::{Lines, MAX_LINE},
    mask::Mask,
};
