//! Standard error as a place for live rows that a typed Ctrl-C does not displace.

use std::{
    io,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use console::Term;
use indicatif::{ProgressDrawTarget, TermLike};

const DRAWS_PER_SECOND: u8 = 20;

/// `None` unless standard error is a terminal that can be redrawn.
pub fn draw_target() -> Option<ProgressDrawTarget> {
    let terminal = Terminal { term: Term::buffered_stderr(), has_drawn: AtomicBool::new(false) };
    (!ProgressDrawTarget::stderr().is_hidden())
        .then(|| ProgressDrawTarget::term_like_with_hz(Box::new(terminal), DRAWS_PER_SECOND))
}

/// Rests the cursor at the start of the last row. At its end, the echo of `^C` would wrap to a new
/// line, and every later erasure would miss the first row.
#[derive(Debug)]
struct Terminal {
    term: Term,
    has_drawn: AtomicBool,
}

impl TermLike for Terminal {
    fn write_str(&self, text: &str) -> io::Result<()> {
        self.has_drawn.store(true, Relaxed);
        self.term.write_str(text)
    }

    fn flush(&self) -> io::Result<()> {
        if self.has_drawn.swap(false, Relaxed) {
            self.term.write_str("\r")?;
        }
        self.term.flush()
    }

    fn width(&self) -> u16 {
        self.term.size().1
    }

    fn height(&self) -> u16 {
        self.term.size().0
    }

    fn move_cursor_up(&self, n: usize) -> io::Result<()> {
        self.term.move_cursor_up(n)
    }

    fn move_cursor_down(&self, n: usize) -> io::Result<()> {
        self.term.move_cursor_down(n)
    }

    fn move_cursor_right(&self, n: usize) -> io::Result<()> {
        self.term.move_cursor_right(n)
    }

    fn move_cursor_left(&self, n: usize) -> io::Result<()> {
        self.term.move_cursor_left(n)
    }

    fn write_line(&self, text: &str) -> io::Result<()> {
        self.term.write_line(text)
    }

    fn clear_line(&self) -> io::Result<()> {
        self.term.clear_line()
    }
}
