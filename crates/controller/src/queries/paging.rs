//! The sizes of pages.

use std::ops::ControlFlow;

pub const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 10_000;

pub fn page_size(asked: Option<usize>) -> usize {
    asked.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE)
}

pub fn stop_if(enough: bool) -> ControlFlow<()> {
    if enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}
