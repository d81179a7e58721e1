//! The one route that members of a team call, with their attempt's token.

mod news;

use std::{sync::Arc, time::Duration};

use axum::{Extension, Json, extract::State};
use ganger_api::Error;
use ganger_controller::{load, unavailable};
use ganger_core::{Checkpoint, Core, Denial, Job, MemberCall};
use ganger_spec::Bytes;
use ganger_task::wire::{
    CHECKPOINT_BYTES, Denied, FLAG_BYTES, Saved, TeamCall, TeamNews, TeamRequest,
};
use ganger_task_env::TaskToken;
use tokio::time::{Instant, timeout_at};

use self::news::{has_news, news};
use super::http::{Payload, Refusals, Reply};
use crate::term::Term;

/// Room for a checkpoint, and for the error that says when one is too large.
pub const LARGEST_CALL: usize = 16 * CHECKPOINT_BYTES;
/// A call that waits is answered after this long, so that its caller can tell a dead controller.
const LONGEST_HOLD: Duration = Duration::from_secs(5);

/// Act as a member of a team
///
/// For the `ganger-task` crate. It takes the credential that an attempt is given, and no other.
#[utoipa::path(post, path = "/v1/team", request_body = TeamRequest, responses((status = 200, body = TeamNews), Refusals))]
pub async fn member_call(
    State(term): State<Arc<Term>>,
    Extension(token): Extension<TaskToken>,
    Payload(TeamRequest { seen, call }): Payload<TeamRequest>,
) -> Reply<TeamNews> {
    let is_load = matches!(call, TeamCall::Load);
    let is_join = matches!(call, TeamCall::Join { .. });
    let Some(call) = translate(call)? else {
        let has_news = move |_: &Core, job: &Job, token: &TaskToken| has_news(job, token, seen);
        hold(&term, &token, has_news).await?;
        let look = term
            .controller
            .ask(move |thread| Ok(news(job_of(thread.controller.core(), &token)?, &token, seen)));
        return Ok(Json(look.await?));
    };
    if is_join {
        hold(&term, &token, |core, job, token| {
            job.member_of(token.attempt).or(core.member_for(token.attempt)).is_some()
        })
        .await?;
    }
    let caller = token.clone();
    let changed = term.controller.change_then(
        move |controller, now| {
            job_of(controller.core(), &caller)?;
            controller.member_call(now, caller.attempt, call).err().map(denied_or_error).transpose()
        },
        move |thread, denied| {
            let job = job_of(thread.controller.core(), &token)?;
            Ok((
                job.record().id,
                job.member_of(token.attempt),
                TeamNews { denied, ..news(job, &token, seen) },
            ))
        },
    );
    let (job, member, mut news) = changed.await?;
    if is_load && let Some(member) = member {
        let saved =
            term.read(move |_, store| load::checkpoint(store, job, member).map_err(unavailable));
        news.checkpoint = saved.await?.map(|Checkpoint { epoch, base64 }| Saved { epoch, base64 });
    }
    Ok(Json(news))
}

/// The job whose team the token's attempt is in. This is where a task's token is verified.
fn job_of<'a>(core: &'a Core, token: &TaskToken) -> Result<&'a Job, Error> {
    let is_signed_by = |job: &&Job| token.is_genuine(&job.plan().submission, job.record().id);
    let job = core.team_of(token.attempt).ok().filter(is_signed_by);
    job.ok_or_else(|| Error::unauthenticated("the credential is unknown, or its attempt is over"))
}

/// Holds a call back until `is_over`, but no longer than [`LONGEST_HOLD`].
async fn hold(
    term: &Arc<Term>,
    token: &TaskToken,
    is_over: impl Fn(&Core, &Job, &TaskToken) -> bool + Copy + Send + 'static,
) -> Result<(), Error> {
    let deadline = Instant::now() + LONGEST_HOLD;
    let mut subscription = None;
    loop {
        let token = token.clone();
        let look = term.controller.ask(move |thread| {
            let job = job_of(thread.controller.core(), &token)?;
            Ok((job.record().id, is_over(thread.controller.core(), job, &token)))
        });
        let (job, is_over) = look.await?;
        if is_over {
            return Ok(());
        }
        match &mut subscription {
            // The job may have changed before the subscription began, so it is looked at again.
            None => subscription = Some(term.watchers.subscribe(job)),
            Some(subscription) => {
                if timeout_at(deadline, subscription.state.changed()).await.is_err() {
                    return Ok(());
                }
            }
        }
    }
}

/// The core's form of a call, or `None` for a watch, which changes nothing.
fn translate(call: TeamCall) -> Result<Option<MemberCall>, Error> {
    let too_large = |what, limit| Err(Error::invalid(format!("{what} has at most {limit}")));
    Ok(Some(match call {
        TeamCall::Watch => return Ok(None),
        TeamCall::Heartbeat | TeamCall::Load => MemberCall::Heartbeat,
        TeamCall::Join { address: text } | TeamCall::Flag { value: text, .. }
            if text.len() > FLAG_BYTES =>
        {
            return too_large("a flag or an address", format!("{FLAG_BYTES} bytes"));
        }
        TeamCall::Save(saved) if saved.base64.len() > CHECKPOINT_BYTES.div_ceil(3) * 4 => {
            return too_large("a checkpoint", Bytes(CHECKPOINT_BYTES as u64).to_string());
        }
        TeamCall::Join { address } => MemberCall::Join { address },
        TeamCall::Advance { epoch } => MemberCall::Advance(epoch),
        TeamCall::Arrive { epoch } => MemberCall::Arrive(epoch),
        TeamCall::Flag { epoch, link, value } => {
            MemberCall::Flag { epoch, link: link.parse().map_err(Error::invalid)?, value }
        }
        TeamCall::Save(Saved { epoch, base64 }) => MemberCall::Save(Checkpoint { epoch, base64 }),
        TeamCall::End { mut failure } => {
            if let Some(text) = &mut failure {
                text.truncate(text.floor_char_boundary(FLAG_BYTES));
            }
            MemberCall::End { failure }
        }
    }))
}

/// A denial that a correct member can meet comes with the news. Any other is an error.
fn denied_or_error(denial: Denial) -> Result<Denied, Error> {
    match denial {
        Denial::EpochOver => Ok(Denied::EpochOver),
        Denial::MemberDone(member) => Ok(Denied::MemberDone(member)),
        _ => Err(Error::conflict(denial)),
    }
}
