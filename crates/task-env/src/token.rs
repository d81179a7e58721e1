//! The token with which an attempt calls the controller.

use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ganger_engine::{AttemptId, Start, Submission};
use ganger_spec::JobId;
use ganger_task::wire::Invitation;
use ring::hmac;
use subtle::ConstantTimeEq;

const PREFIX: &str = "ganger-task";

/// The token of one attempt, as a request shows it: `ganger-task.ATTEMPT.SIGNATURE`.
///
/// The signature is derived from the job's secret, so nothing is stored for a token, and it is good
/// for that job alone and only while the attempt is live. Parsing proves nothing;
/// [`Self::is_genuine`] does. The type has no `Debug`, so that it cannot slip into a log.
#[derive(Clone)]
pub struct TaskToken {
    pub attempt: AttemptId,
    signature: String,
}

fn sign(submission: &Submission, job: JobId, purpose: &str) -> Option<String> {
    let key = hmac::Key::new(hmac::HMAC_SHA256, submission.secret.as_ref()?);
    Some(BASE64_URL_SAFE_NO_PAD.encode(hmac::sign(&key, format!("{job} {purpose}").as_bytes())))
}

/// What the members of one run show to one another.
pub fn team_key(submission: &Submission, job: JobId, run: u32) -> Option<String> {
    sign(submission, job, &format!("team {run}"))
}

impl TaskToken {
    fn of(submission: &Submission, job: JobId, attempt: AttemptId) -> Option<Self> {
        Some(Self { attempt, signature: sign(submission, job, &format!("attempt {}", attempt.0))? })
    }

    /// The text of an attempt's token, or `None` if its job has no secret.
    fn token_for(start: &Start) -> Option<String> {
        let Self { attempt, signature } =
            Self::of(&start.plan.submission, start.job, start.attempt)?;
        Some(format!("{PREFIX}.{}.{signature}", attempt.0))
    }

    /// Whether the token was made with the secret of `job`, which its attempt must belong to.
    pub fn is_genuine(&self, submission: &Submission, job: JobId) -> bool {
        let expected = Self::of(submission, job, self.attempt);
        expected.is_some_and(|expected| {
            expected.signature.as_bytes().ct_eq(self.signature.as_bytes()).into()
        })
    }
}

impl FromStr for TaskToken {
    type Err = ();

    fn from_str(token: &str) -> Result<Self, ()> {
        let [PREFIX, attempt, signature] = token.split('.').collect::<Vec<_>>()[..] else {
            return Err(());
        };
        Ok(Self { attempt: AttemptId(attempt.parse().map_err(drop)?), signature: signature.into() })
    }
}

/// Where and with which token a replica of a team calls the controller, as JSON. Other replicas
/// get none.
pub(crate) fn invitation(start: &Start) -> Option<String> {
    if start.plan.team() != Some(start.task) {
        return None;
    }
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
