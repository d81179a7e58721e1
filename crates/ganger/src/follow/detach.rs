//! Leaving a terminal that goes on without us: the keys for it, and what to put right afterwards.

use memchr::memmem::rfind;

/// Ctrl-B, which is what tmux has.
const PREFIX: u8 = 2;
const DETACH: u8 = b'd';

const ENTER_FULL_SCREEN: &[u8] = b"\x1b[?1049h";
const LEAVE_FULL_SCREEN: &[u8] = b"\x1b[?1049l";
/// Turns off reports of the mouse, focus and pastes, and the keypad's modes. Shows the cursor, and
/// resets the colours.
const RESET_MODES: &[u8] =
    b"\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?1l\x1b>\x1b[?25h\x1b[0m";

/// Finds Ctrl-B and then `d` among the keys that are typed. Ctrl-B twice stands for one, and before
/// any other key it stands for itself.
#[derive(Default)]
pub struct DetachKeys {
    is_after_prefix: bool,
    pub were_typed: bool,
}

impl DetachKeys {
    /// The keys that are meant for the program.
    pub fn filter(&mut self, typed: &[u8]) -> Vec<u8> {
        let mut keys = Vec::with_capacity(typed.len());
        for &key in typed {
            match (std::mem::take(&mut self.is_after_prefix), key) {
                (false, PREFIX) => self.is_after_prefix = true,
                (false, _) | (true, PREFIX) => keys.push(key),
                (true, DETACH) => {
                    self.were_typed = true;
                    break;
                }
                (true, _) => keys.extend([PREFIX, key]),
            }
        }
        keys
    }
}

/// The modes that a program has set on our terminal. A program that is left running does not undo
/// them.
#[derive(Default)]
pub struct Modes {
    is_full_screen: bool,
}

impl Modes {
    pub fn follow(&mut self, output: &[u8]) {
        let (entered, left) = (rfind(output, ENTER_FULL_SCREEN), rfind(output, LEAVE_FULL_SCREEN));
        if entered != left {
            self.is_full_screen = entered > left;
        }
    }

    /// The output that undoes them, and begins a new line.
    pub fn reset(&self) -> Vec<u8> {
        // Leaving the full screen moves the cursor, even on a terminal that is not in it.
        let leave = if self.is_full_screen { LEAVE_FULL_SCREEN } else { b"" };
        [leave, RESET_MODES, b"\r\n"].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_prefix_and_then_d_detaches() {
        let mut keys = DetachKeys::default();
        assert_eq!(keys.filter(b"d\x02\x02d\x02x\x02"), b"d\x02d\x02x");
        assert!(!keys.were_typed);
        assert_eq!(keys.filter(b"dmore"), b"");
        assert!(keys.were_typed);
    }
}
