//! The phases of a run, and the changes between them that are legal.

use crate::{Cause, Run, Time, Verdict};

/// How far a run has come. A run only moves forward, and may leave phases out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// There is no verdict, and main tasks wait or run.
    Working,
    /// The verdict has fallen, and what still runs is being stopped.
    Stopping,
    /// `finally` tasks are free to run.
    CleaningUp,
    /// Nothing may start any more, not even a `finally` task.
    Closing,
    /// Every process is gone, and the log is on the disk.
    Ended,
}

/// A change to a run's phase or verdict.
#[derive(Debug)]
pub(crate) enum Transition {
    Decide(Verdict, Cause),
    /// Success turns into failure or a cancel. No other verdict ever changes.
    DenySuccess(Verdict, Cause),
    BeginCleanUp(Time),
    CutCleanUp,
    End(Time),
}

impl Run {
    pub(crate) fn phase(&self) -> Phase {
        if self.ended.is_some() {
            Phase::Ended
        } else if self.verdict.is_none() {
            Phase::Working
        } else if self.clean_up_cut {
            Phase::Closing
        } else if self.clean_up_from.is_some() {
            Phase::CleaningUp
        } else {
            Phase::Stopping
        }
    }

    pub(crate) fn has_success_so_far(&self) -> bool {
        matches!(self.verdict.as_deref(), Some((Verdict::Succeeded, _)))
    }

    /// Makes the change. This is the only place that writes the fields from which the phase is
    /// read. A change that is not legal is a bug, which tests stop at and a server leaves undone.
    pub(crate) fn apply(&mut self, transition: Transition) {
        use Phase::{CleaningUp, Closing, Stopping, Working};
        match (self.phase(), transition) {
            (Working, Transition::Decide(verdict, cause)) => {
                self.verdict = Some(Box::new((verdict, cause)))
            }
            (Stopping | CleaningUp | Closing, Transition::DenySuccess(verdict, cause))
                if self.has_success_so_far() =>
            {
                self.verdict = Some(Box::new((verdict, cause)));
            }
            (Stopping, Transition::BeginCleanUp(now)) => {
                self.clean_up_from = Some(now);
                // A run in which nothing ran has nothing to clean up.
                self.clean_up_cut = !self.ran;
            }
            (Stopping | CleaningUp | Closing, Transition::CutCleanUp) => self.clean_up_cut = true,
            (Stopping | CleaningUp | Closing, Transition::End(now)) => self.ended = Some(now),
            (phase, transition) => debug_assert!(false, "{transition:?} is not legal in {phase:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed(ran: bool) -> Run {
        let mut run = Run { ran, ..Run::default() };
        run.apply(Transition::Decide(Verdict::Failed, Cause::RuleNotMet));
        run
    }

    #[test]
    fn only_a_run_that_ran_cleans_up() {
        for (ran, phase) in [(true, Phase::CleaningUp), (false, Phase::Closing)] {
            let mut run = failed(ran);
            assert_eq!(run.phase(), Phase::Stopping);
            run.apply(Transition::BeginCleanUp(Time::default()));
            assert_eq!(run.phase(), phase);
        }
    }

    #[test]
    #[cfg(debug_assertions)]
    #[should_panic(expected = "is not legal in Stopping")]
    fn a_failure_stands() {
        failed(true).apply(Transition::DenySuccess(Verdict::Cancelled, Cause::Cancelled));
    }
}
