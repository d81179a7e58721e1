//! What was measured, beside what is aimed at.

use std::fmt;

/// One figure, with its target.
pub struct Finding {
    pub what: String,
    /// The figure; `None` if the peer that it needs was skipped.
    pub measured: Option<f64>,
    pub target: Target,
}

/// The bound that a figure should keep.
#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Target {
    pub fn judge(self, what: impl Into<String>, measured: impl Into<Option<f64>>) -> Finding {
        Finding { what: what.into(), measured: measured.into(), target: self }
    }

    fn is_met_by(self, measured: f64) -> bool {
        match self {
            Self::AtLeast(least) => measured >= least,
            Self::AtMost(most) => measured <= most,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AtLeast(least) => write!(f, "at least {least}"),
            Self::AtMost(most) => write!(f, "at most {most}"),
        }
    }
}

pub fn print(findings: &[Finding]) {
    println!("\nThe targets:\n\n| | Measured | Target | |\n|---|---|---|---|");
    for Finding { what, measured, target } in findings {
        let (figure, result) = match *measured {
            Some(value) => {
                (format!("{value:.2}"), if target.is_met_by(value) { "met" } else { "missed" })
            }
            None => (String::new(), "not measured"),
        };
        println!("| {what} | {figure} | {target} | {result} |");
    }
}
