//! Signals, and the one that warns a job of its time limit.

use serde::{Deserialize, Serialize};

use super::number;

/// A signal's number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signal(pub i32);

const NAMES: [(&str, i32); 20] = [
    ("HUP", libc::SIGHUP),
    ("INT", libc::SIGINT),
    ("QUIT", libc::SIGQUIT),
    ("ABRT", libc::SIGABRT),
    ("KILL", libc::SIGKILL),
    ("USR1", libc::SIGUSR1),
    ("SEGV", libc::SIGSEGV),
    ("USR2", libc::SIGUSR2),
    ("PIPE", libc::SIGPIPE),
    ("ALRM", libc::SIGALRM),
    ("TERM", libc::SIGTERM),
    ("CHLD", libc::SIGCHLD),
    ("CONT", libc::SIGCONT),
    ("STOP", libc::SIGSTOP),
    ("TSTP", libc::SIGTSTP),
    ("TTIN", libc::SIGTTIN),
    ("TTOU", libc::SIGTTOU),
    ("URG", libc::SIGURG),
    ("XCPU", libc::SIGXCPU),
    ("WINCH", libc::SIGWINCH),
];

impl Signal {
    pub const CHLD: Self = Self(libc::SIGCHLD);
    pub const CONT: Self = Self(libc::SIGCONT);
    pub const HUP: Self = Self(libc::SIGHUP);
    pub const INT: Self = Self(libc::SIGINT);
    pub const KILL: Self = Self(libc::SIGKILL);
    pub const QUIT: Self = Self(libc::SIGQUIT);
    pub const STOP: Self = Self(libc::SIGSTOP);
    pub const TERM: Self = Self(libc::SIGTERM);
    pub const USR1: Self = Self(libc::SIGUSR1);
    pub const USR2: Self = Self(libc::SIGUSR2);
    pub const WINCH: Self = Self(libc::SIGWINCH);

    /// What the C library calls a death by this signal.
    pub fn description(self) -> String {
        let words = match self.0 {
            libc::SIGHUP => "Hangup",
            libc::SIGINT => "Interrupt",
            libc::SIGQUIT => "Quit",
            libc::SIGILL => "Illegal instruction",
            libc::SIGABRT => "Aborted",
            libc::SIGBUS => "Bus error",
            libc::SIGFPE => "Floating point exception",
            libc::SIGKILL => "Killed",
            libc::SIGUSR1 => "User defined signal 1",
            libc::SIGSEGV => "Segmentation fault",
            libc::SIGUSR2 => "User defined signal 2",
            libc::SIGPIPE => "Broken pipe",
            libc::SIGTERM => "Terminated",
            number => return format!("Signal {number}"),
        };
        words.into()
    }

    /// Reads a number, or a name with or without `SIG`, in any case.
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(number) = number(text) {
            return (1..=libc::SIGRTMAX()).contains(&number).then_some(Self(number));
        }
        let text = text.to_ascii_uppercase();
        let name = text.strip_prefix("SIG").unwrap_or(&text);
        NAMES.iter().find(|(known, _)| *known == name).map(|(_, number)| Self(*number))
    }
}

/// What `--signal` asks for: a signal some time before the limit, after which the job runs on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub signal: Signal,
    pub seconds_before: u16,
    /// The script's own shell gets the signal, and the steps do not.
    pub is_for_script: bool,
}

impl Warning {
    /// Reads `[B:]SIGNAL[@SECONDS]`. An `R` beside the `B` is about reservations, and does nothing.
    pub fn parse(text: &str) -> Option<Self> {
        let (flags, rest) = text.split_once(':').unwrap_or(("", text));
        let flags = flags.to_ascii_uppercase();
        let (signal, seconds) = rest.split_once('@').unwrap_or((rest, "60"));
        flags.chars().all(|flag| matches!(flag, 'B' | 'R')).then_some(Self {
            signal: Signal::parse(signal)?,
            seconds_before: number(seconds)?,
            is_for_script: flags.contains('B'),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_comes_a_minute_ahead_unless_it_says_otherwise() {
        let warning = |signal, seconds_before, is_for_script| {
            Some(Warning { signal, seconds_before, is_for_script })
        };
        assert_eq!(Warning::parse("sigusr1"), warning(Signal::USR1, 60, false));
        assert_eq!(Warning::parse("B:15@30"), warning(Signal::TERM, 30, true));
        for text in ["", "X:USR1", "USR3", "0", "USR1@", "USR1@70000"] {
            assert_eq!(Warning::parse(text), None, "{text}");
        }
    }
}
