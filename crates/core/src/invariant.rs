//! The means by which each part checks what it has derived against what that came from.

use std::fmt::{Debug, Display};

/// The outcome of a check. An error says what is wrong, in words for a developer.
pub(crate) type Checked = Result<(), String>;

/// Fails unless what was kept up to date equals what was just rebuilt.
pub(crate) fn same<T: PartialEq + Debug>(what: impl Display, kept: T, rebuilt: T) -> Checked {
    if kept == rebuilt {
        Ok(())
    } else {
        Err(format!("{what}: kept {kept:?}, but rebuilt {rebuilt:?}"))
    }
}
