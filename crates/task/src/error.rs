//! Why a call did not succeed.

/// What most calls return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call did not succeed. [`Member::run`](crate::Member::run) deals with the first two, which
/// are no faults.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A later epoch has begun.
    #[error("the epoch is over")]
    EpochOver,
    /// A member has ended the job, so it is time for the exit step.
    #[error("a member has ended the job")]
    Ending,
    /// This process no longer counts, and should exit.
    #[error("this attempt is over, and another may have its place")]
    Replaced,
    /// What is waited for can never come, because this member has exited for good.
    #[error("member {0} has exited, so what is waited for can never come")]
    MemberDone(u32),
    /// The call is wrong, or was made outside a team.
    #[error("{0}")]
    Invalid(String),
    /// Something failed that trying again would not mend.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub(crate) fn failed(cause: impl std::fmt::Display) -> Self {
        Self::Failed(cause.to_string())
    }
}
