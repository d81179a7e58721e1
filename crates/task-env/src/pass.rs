//! The credential of one attempt. It is derived from its job's secret, so nothing is stored for
//! it, and it is good for that job alone and only while the attempt is live.

use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ganger_engine::{AttemptId, Start, Submission};
use ganger_spec::JobId;
use ganger_task::wire::Invitation;
use ring::hmac;
use subtle::ConstantTimeEq;

const PREFIX: &str = "ganger-task";

/// It has no `Debug`, so that it cannot slip into a log.
#[derive(Clone)]
pub struct TaskToken {
    pub attempt: AttemptId,
    seal: String,
}

fn seal(submission: &Submission, job: JobId, purpose: &str) -> Option<String> {
    let key = hmac::Key::new(hmac::HMAC_SHA256, submission.secret.as_ref()?);
    Some(BASE64_URL_SAFE_NO_PAD.encode(hmac::sign(&key, format!("{job} {purpose}").as_bytes())))
}

/// What the members of one run show to one another.
pub fn team_key(submission: &Submission, job: JobId, run: u32) -> Option<String> {
    seal(submission, job, &format!("team {run}"))
}

impl TaskToken {
    fn of(submission: &Submission, job: JobId, attempt: AttemptId) -> Option<Self> {
        Some(Self { attempt, seal: seal(submission, job, &format!("attempt {}", attempt.0))? })
    }

    /// As a bearer token.
    fn token_for(start: &Start) -> Option<String> {
        let Self { attempt, seal } = Self::of(&start.plan.submission, start.job, start.attempt)?;
        Some(format!("{PREFIX}.{}.{seal}", attempt.0))
    }

    /// Given the job that its attempt belongs to.
    pub fn is_genuine(&self, submission: &Submission, job: JobId) -> bool {
        let expected = Self::of(submission, job, self.attempt);
        expected.is_some_and(|it| it.seal.as_bytes().ct_eq(self.seal.as_bytes()).into())
    }
}

impl FromStr for TaskToken {
    type Err = ();

    fn from_str(token: &str) -> Result<Self, ()> {
        let [PREFIX, attempt, seal] = token.split('.').collect::<Vec<_>>()[..] else {
            return Err(());
        };
        Ok(Self { attempt: AttemptId(attempt.parse().map_err(drop)?), seal: seal.into() })
    }
}

/// For a replica of a team.
pub(crate) fn invitation(start: &Start) -> Option<String> {
    start.plan.team().filter(|team| *team == start.task)?;
    let ganger_engine::Contact { url, authorities, name } =
        start.plan.submission.contact.clone()?;
    serde_json::to_string(&Invitation {
        url,
        token: TaskToken::token_for(start)?,
        authorities,
        name,
    })
    .ok()
}
